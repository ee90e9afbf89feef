package status

import (
	"fmt"

	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
)

// directConnections sums the connections to a policy's target that go around its connected sidecars.
type directConnections struct {
	total, pods int
	// example is a pod of the policy's own namespace that has some, and elsewhere counts the pods of other namespaces.
	example   string
	elsewhere int
}

func (d *directConnections) add(sidecar *reports.Sidecar, namespace string) {
	if sidecar.Report.Direct == 0 {
		return
	}
	d.total += sidecar.Report.Direct
	d.pods++
	if sidecar.Namespace == namespace {
		d.example = max(d.example, sidecar.Name) // max picks the same pod each time.
	} else {
		d.elsewhere++
	}
}

func (d *directConnections) describe(namespace string) (brief, message string) {
	brief = plural(d.total, "open connection") + " out of reach"
	message = fmt.Sprintf("Out of the policy's reach: %s in %s, made directly to the target before the policy existed or while the sidecar was not capturing. "+
		"Each comes under the policy when it is made again.", plural(d.total, "open connection"), plural(d.pods, "pod"))
	if d.example != "" {
		message += fmt.Sprintf(" To replace them now, restart the callers, such as pod %s: kubectl -n %s rollout restart deployment/CALLER.", d.example, namespace)
	}
	if d.elsewhere > 0 {
		message += fmt.Sprintf(" Restarting the target's pods also replaces them, in the %s of other namespaces too.", plural(d.elsewhere, "pod"))
	}
	return brief, message
}
