package overview

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/internal/cluster"
	"github.com/fusebox-operator/fusebox/internal/controlplane/circuitstate"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Delivery is the body of /api/delivery: what sidecars have themselves reported to be in force, not what they were sent.
type Delivery struct {
	// Bypass is the cluster-wide bypass as the leader knows it. It may have expired.
	Bypass *spec.Override `json:"bypass,omitempty"`
	// Sidecars is sorted by pod.
	Sidecars []Receipt `json:"sidecars"`
}

// Receipt says whether one sidecar has a change.
type Receipt struct {
	// Pod is "namespace/name".
	Pod string `json:"pod"`
	// Lacks says why the sidecar is not known to have it. It is empty if the sidecar does.
	Lacks string `json:"lacks,omitempty"`
}

// Disconnected is the Lacks of a sidecar that has no stream.
const Disconnected = "not connected to the operator"

// DeliveryHandler answers for the overrides in one generation of a policy, given as the parameters policy and generation,
// or with neither for the present setting of the cluster-wide bypass.
func DeliveryHandler(ruleStore *cluster.Store, reportStore *reports.Store) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		delivery := Delivery{Bypass: ruleStore.Bypass().Override, Sidecars: []Receipt{}}
		if query := r.URL.Query(); len(query) == 0 {
			confirms := func(report *spec.PolicyReport) bool {
				return circuitstate.ConfirmsClusterBypass(report, delivery.Bypass)
			}
			for pod, standings := range reportStore.All() {
				delivery.add(pod, standings, confirms)
			}
		} else {
			namespace, name, named := strings.Cut(query.Get("policy"), "/")
			wanted, err := strconv.ParseInt(query.Get("generation"), 10, 64)
			if !named || err != nil {
				http.Error(w, "give policy=NAMESPACE/NAME and generation=NUMBER, or no parameter for the cluster-wide bypass", http.StatusBadRequest)
				return
			}
			confirms := func(report *spec.PolicyReport) bool { return circuitstate.ConfirmsOverrides(report, wanted) }
			for _, sidecar := range reportStore.Sidecars(types.NamespacedName{Namespace: namespace, Name: name}) {
				delivery.add(sidecar.Pod, []reports.Sidecar{sidecar}, confirms)
			}
		}
		slices.SortFunc(delivery.Sidecars, func(a, b Receipt) int { return cmp.Compare(a.Pod, b.Pod) })
		reply(w, delivery)
	})
}

func (d *Delivery) add(pod reports.Pod, standings []reports.Sidecar, current func(*spec.PolicyReport) bool) {
	receipt := Receipt{Pod: pod.Namespace + "/" + pod.Name}
	for i := range standings {
		switch standing := &standings[i]; {
		case !standing.Connected:
			receipt.Lacks = Disconnected
		case current(&standing.Report):
		case standing.Report.Rejected != "":
			receipt.Lacks = "rejected the rules: " + standing.Report.Rejected
		default:
			receipt.Lacks = cmp.Or(receipt.Lacks, "has not confirmed it")
		}
	}
	d.Sidecars = append(d.Sidecars, receipt)
}
