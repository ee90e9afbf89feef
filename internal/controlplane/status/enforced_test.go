package status

import (
	"testing"

	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
)

func TestAnOlderSidecarIsNeverSilent(t *testing.T) {
	older := func(s *reports.Sidecar) { s.Report.Unknown = "hedge, retry.jitter" }
	checkRows(t, []rowCase{
		{"one of two", onPayments, with(sidecar(), sidecar(older)), expected{
			state: "Closed", open: "0/2", trueConditions: "Ready Enforced", enforcedReason: "PartlyEnforced",
			cause: "1 of 2 sidecars too old for hedge, retry.jitter", enforcedSays: "Restart those pods",
		}},
		{"open", onPayments, with(sidecar(older, open)), expected{
			state: "Open", open: "1/1", trueConditions: "Ready Enforced Open Tripped", enforcedReason: "PartlyEnforced",
			cause: "9 of 9 slow", enforcedSays: "too old for hedge, retry.jitter",
		}},
		{"observing", onPayments + "\nmode: Observe", with(sidecar(older)), expected{
			state: "Closed", open: "0/1", trueConditions: "Ready", enforcedReason: "ObserveOnly",
			cause: "1 of 1 sidecar too old for hedge, retry.jitter", enforcedSays: "remove mode",
		}},
	})
}

func TestAShortageOfMemoryNamesItsCure(t *testing.T) {
	short := func(s *reports.Sidecar) { s.Report.ShortOfMemory = true }
	want := expected{
		state: "Closed", open: "0/2", trueConditions: "Ready Enforced", enforcedReason: "Enforcing",
		cause: "a sidecar is short of memory", enforcedSays: "raise fusebox.dev/proxy-memory",
	}
	checkRows(t, []rowCase{
		{"one of two", onPayments, with(sidecar(), sidecar(short)), want},
		{"both", onPayments, with(sidecar(short), sidecar(short)), want},
	})
}
