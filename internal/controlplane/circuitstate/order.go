package circuitstate

import (
	"cmp"
	"slices"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
)

// Unprotected is the state of calls that no policy applies to. Only the dashboard's map shows it.
const Unprotected v1alpha1.State = "Unprotected"

var worstFirst = []v1alpha1.State{
	v1alpha1.StateForcedOpen, v1alpha1.StateOpen, v1alpha1.StateHalfOpen, v1alpha1.StateWouldOpen, v1alpha1.StateUnknown,
	v1alpha1.StateBypassed, v1alpha1.StateForcedClosed, Unprotected, v1alpha1.StateClosed, v1alpha1.StateEjected, v1alpha1.StateIdle,
}

// WorstFirst returns every state, in the order of every list that Fusebox shows.
func WorstFirst() []v1alpha1.State { return slices.Clone(worstFirst) }

// Compare puts the worse state first, and a state that this release does not know last.
func Compare(a, b v1alpha1.State) int { return cmp.Compare(rank(a), rank(b)) }

func rank(state v1alpha1.State) int {
	if i := slices.Index(worstFirst, state); i >= 0 {
		return i
	}
	return len(worstFirst)
}

// RefusesAll reports whether a circuit in the state refuses every call.
func RefusesAll(state v1alpha1.State) bool { return Compare(state, v1alpha1.StateOpen) <= 0 }

// Refuses reports whether a circuit in the state refuses calls, apart from any probes.
func Refuses(state v1alpha1.State) bool { return Compare(state, v1alpha1.StateHalfOpen) <= 0 }

// Unusual reports whether the state comes of a trip, an override or a silent sidecar, and so deserves attention.
func Unusual(state v1alpha1.State) bool { return Compare(state, Unprotected) < 0 }
