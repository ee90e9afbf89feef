package istio

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fusebox-operator/fusebox/internal/cli/importer/source"
)

// object is a DestinationRule or a VirtualService.
type object struct {
	virtual   bool
	namespace string
	spec      *source.Value
}

// How closely an object fits the Service.
const (
	unrelated = iota
	routesToIt
	byWildcard
	byName
)

func gather(objects []object, v *source.Value) []object {
	if v.IsMap() && v.Get("items").IsList() {
		v = v.Get("items")
	}
	if v.IsList() {
		for _, item := range v.Items() {
			objects = gather(objects, item)
		}
		return objects
	}
	if !v.Has("spec") {
		return objects
	}
	kind, version := v.Get("kind").Text(), strings.ToLower(v.Get("apiVersion").Text())
	o := object{virtual: strings.EqualFold(kind, "VirtualService")}
	known, istios := o.virtual || strings.EqualFold(kind, "DestinationRule"), strings.Contains(version, "istio.io")
	if !known && !istios {
		return objects
	}
	o.namespace, o.spec = v.Get("metadata", "namespace").Text(), v.Get("spec")
	o.spec.Call(fmt.Sprintf("%.100s/%.100s spec", kind, v.Get("metadata", "name").Text()))
	if !known || !istios && version != "" {
		o.spec.Leave("only Istio's DestinationRule and VirtualService are read: keep it, or write its limits into the policy")
		return objects
	}
	return append(objects, o)
}

// choose returns the specs that Istio would apply: of each kind the closest and then the first, and every
// DestinationRule that is for some callers only. It reports the others.
func (in *importer) choose(objects []object) (general *source.Value, selective []*source.Value, virtual *source.Value) {
	ranked := slices.Clone(objects)
	fits := map[*source.Value]int{}
	for _, o := range ranked {
		in.fit(o) // The namespace must be known before a wildcard is judged.
	}
	for _, o := range ranked {
		fits[o.spec] = in.fit(o)
	}
	slices.SortStableFunc(ranked, func(a, b object) int { return cmp.Compare(fits[b.spec], fits[a.spec]) })
	for _, o := range ranked {
		switch {
		case fits[o.spec] == unrelated:
			o.spec.Leave("it is for another host or namespace: import it with its own --service, or write a policy with target.host")
		case o.virtual && virtual == nil:
			virtual = o.spec
		case !o.virtual && o.spec.Has("workloadSelector"):
			selective = append(selective, o.spec)
		case !o.virtual && general == nil:
			general = o.spec
		default:
			o.spec.Leave("another of its kind is for %s too, and policies never merge: join the two and import again", in.Service)
		}
		if fits[o.spec] != unrelated && o.namespace != "" && in.Namespace != "" && o.namespace != in.Namespace {
			o.spec.Note("it is in the namespace %.80q, but the policy stands beside the Service and applies to every caller: "+
				"to keep it to those callers, move it there and set target.namespace", o.namespace)
		}
	}
	return general, selective, virtual
}

func (in *importer) fit(o object) int {
	if !o.virtual {
		return in.fitHost(o.spec.Get("host").Text(), o.namespace)
	}
	fit := unrelated
	for _, host := range o.spec.Get("hosts").Items() {
		// A gateway's wildcard is about the names that it serves, and says nothing of the Service.
		if hostFit := in.fitHost(host.Text(), o.namespace); hostFit == byName || !o.spec.Has("gateways") {
			fit = max(fit, hostFit)
		}
	}
	if fit == unrelated && slices.ContainsFunc(o.spec.Get("http").Items(), func(route *source.Value) bool { return in.reaches(route, o.namespace) }) {
		return routesToIt
	}
	return fit
}

// reaches reports whether a route sends any calls to the Service.
func (in *importer) reaches(route *source.Value, namespace string) bool {
	return slices.ContainsFunc(route.Get("route").Items(), func(to *source.Value) bool {
		return in.fitHost(to.Get("destination", "host").Text(), namespace) == byName
	})
}

// fitHost also learns the Service's namespace from the first host that names it, unless the user has.
func (in *importer) fitHost(host, namespace string) int {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	labels := strings.SplitN(host, ".", 4)
	switch {
	case host == "*" || host == "*.local" || host == "*.cluster.local" || host == "*.svc.cluster.local":
		return byWildcard
	case len(labels) > 2 && labels[2] != "svc":
		return unrelated
	case len(labels) > 1:
		namespace = labels[1]
	}
	switch {
	case namespace != "" && in.Namespace != "" && namespace != in.Namespace:
		return unrelated
	case labels[0] == "*" && len(labels) > 2:
		return byWildcard
	case labels[0] != in.Service:
		return unrelated
	case validation.IsDNS1123Label(namespace) == nil:
		in.Namespace = namespace
	}
	return byName
}
