package status

import (
	"testing"

	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
)

func TestAnOlderSidecarIsNeverSilent(t *testing.T) {
	older := func(s *reports.Sidecar) { s.Report.Unknown = "hedge, retry.jitter" }
	checkRows(t, []rowCase{
		{"one of two", onPayments, with(sidecar(), sidecar(older)), "Closed 0/2 TTFFF PartlyEnforced 1 of 2 sidecars too old for hedge, retry.jitter", "Restart those pods"},
		{"open", onPayments, with(sidecar(older, open)), "Open 1/1 TTTFT PartlyEnforced 9 of 9 slow", "too old for hedge, retry.jitter"},
		{"observing", onPayments + "\nmode: Observe", with(sidecar(older)), "Closed 0/1 TFFFF ObserveOnly 1 of 1 sidecar too old for hedge, retry.jitter", "remove mode"},
	})
}
