package status

import "fmt"

// ignorance describes the sidecars that are older than some of the policy's fields.
func ignorance(fleet fleet) (brief, message string) {
	brief = fmt.Sprintf("%d of %s too old for %s", fleet.partial, count(int(fleet.connected), "sidecar"), fleet.unknown)
	return brief, brief + ". They enforce the rest, less any match or limit that holds such a field. " + restartPods
}

const restartPods = "Restart those pods to give them the operator's own release of the sidecar."
