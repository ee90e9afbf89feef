package status

import (
	"testing"

	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
)

func TestDirectConnections(t *testing.T) {
	direct := func(s *reports.Sidecar) { s.Report.Direct = 3 }
	foreign := func(s *reports.Sidecar) { s.Namespace = "billing" }
	checkRows(t, []rowCase{
		{"in another namespace", onPayments, with(sidecar(), sidecar(direct, foreign)), expected{
			state: "Closed", open: "0/2", trueConditions: "Ready Enforced", enforcedReason: "Enforcing",
			cause: "3 open connections out of reach", enforcedSays: "made again. Restarting the target's pods",
		}},
		{"of a silent sidecar", onPayments, with(sidecar(), sidecar(direct, silent)), expected{
			state: "Closed", open: "0/1", trueConditions: "Ready Enforced", enforcedReason: "Enforcing",
			cause: "1 of 2 sidecars went silent", enforcedSays: "1 sidecar. 1 of 2",
		}},
	})
	uncalled := sidecar(direct, func(s *reports.Sidecar) { s.Report.Requests = false })
	if len(Applying(factsOf(t, "target: {host: a.io}").Published, []reports.Sidecar{uncalled})) != 1 {
		t.Error("a host policy does not count a sidecar whose connections are all direct")
	}
}
