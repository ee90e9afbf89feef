package proxy

import (
	"log/slog"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/targets"
	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

func TestDirectConnectionsCountOnlyWhereCaptureWouldTakeThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		database, policy := netip.MustParseAddrPort("10.96.0.1:5432"), spectest.Smallest()
		table := targets.NewTable(slog.New(slog.DiscardHandler))
		var hasTable atomic.Bool
		w := &directWatcher{
			server: &Server{table: table}, hasTable: hasTable.Load, changed: make(chan struct{}, 1),
			scanSockets: func(visit func(netip.AddrPort, int)) error { visit(database, 3); return nil },
		}
		go w.run(t.Context())
		list := func(named bool, bypass *spec.Override) {
			entry := spec.CaptureEntry{Address: database, Need: spec.NeedConnections, Named: named}
			table.Apply(spec.Rules{Capture: &spec.Capture{Own: spec.CaptureChange{Clear: true, Add: []spec.CaptureEntry{entry}}, Bypass: bypass}})
			w.setPlan(table.CapturePlan(spec.DefaultSkipPorts()))
		}
		subscribedAfter := func(d time.Duration) bool {
			time.Sleep(d)
			synctest.Wait()
			return len(table.Subscriptions()) > 0
		}

		if list(true, nil); subscribedAfter(2 * scanInterval) {
			t.Fatal("a pod whose capture failed has subscribed")
		}
		list(false, nil)
		if hasTable.Store(true); subscribedAfter(2 * scanInterval) {
			t.Fatal("a skipped port that no policy names is subscribed to")
		}
		if list(true, nil); !subscribedAfter(minScanInterval) {
			t.Fatal("new rules did not bring a scan forward")
		}
		table.Apply(spec.Rules{Policies: []spec.Policy{policy}, Bindings: []spec.Binding{{Address: database, Policy: policy.Name}}})
		if got := table.Report().Policies[0].Direct; got != 3 {
			t.Fatalf("%d connections are reported", got)
		}
		list(true, &spec.Override{State: spec.Bypass})
		if subscribedAfter(scanInterval); table.Report().Policies[0].Direct != 0 {
			t.Fatal("they are still reported under the bypass")
		}
	})
}
