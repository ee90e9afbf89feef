// Package webhook is the admission webhook that gives pods the sidecar.
//
// The handler gathers what the pod's namespace demands, and mutate, a pure function, decides. Its
// patches only add, so fields that this release does not know survive. A pod is never refused on
// Fusebox's account: where the sidecar cannot be added safely, the pod starts without it and
// carries the reason in an annotation, which package workload turns into an Event.
package webhook
