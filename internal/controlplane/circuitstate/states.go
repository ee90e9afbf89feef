// Package circuitstate orders and words a circuit's states, so that a policy's status and the dashboard agree.
package circuitstate

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

var worstFirst = []v1alpha1.State{
	v1alpha1.StateForcedOpen, v1alpha1.StateOpen, v1alpha1.StateHalfOpen, v1alpha1.StateWouldOpen, v1alpha1.StateUnknown,
	v1alpha1.StateBypassed, v1alpha1.StateForcedClosed, v1alpha1.StateClosed, v1alpha1.StateEjected, v1alpha1.StateIdle,
}

// Compare puts the worse state first, and one that no status can have last.
func Compare[State ~string](a, b State) int {
	return cmp.Compare(rank(v1alpha1.State(a)), rank(v1alpha1.State(b)))
}

func rank(state v1alpha1.State) int {
	if i := slices.Index(worstFirst, state); i >= 0 {
		return i
	}
	return len(worstFirst)
}

// ForcedByOwner is the cause of a circuit that a Service's own policy forces open.
func ForcedByOwner(policy string) string { return "forced open by the Service's own policy " + policy }

// Forced is an override in words.
type Forced struct {
	State v1alpha1.State
	// Effect is what it does. Reason is its author's, and Until a suffix for its end; either may be empty.
	Effect, Reason, Until string
}

// ForcedBy describes an override of a policy that may be in Observe mode.
func ForcedBy(override *spec.Override, observe bool) Forced {
	forced := Forced{State: v1alpha1.StateBypassed, Effect: "bypassed"}
	switch {
	case override.State == spec.ForceOpen && observe:
		forced = Forced{State: v1alpha1.StateWouldOpen, Effect: "would be forced open"}
	case override.State == spec.ForceOpen:
		forced = Forced{State: v1alpha1.StateForcedOpen, Effect: "forced open"}
	case override.State == spec.ForceClosed:
		forced = Forced{State: v1alpha1.StateForcedClosed, Effect: "forced closed"}
	}
	// A reason is the author's text, and goes to other people's terminals.
	forced.Reason = strings.Join(strings.FieldsFunc(override.Reason, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	if !override.Until.IsZero() {
		forced.Until = " (until " + override.Until.Format(time.RFC3339) + ")"
	}
	return forced
}
