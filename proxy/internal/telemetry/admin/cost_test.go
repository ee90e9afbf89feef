package admin

import (
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/targets"
	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

// A scrape shares the sidecar's one core with the calls.
func BenchmarkScrapeOf100Routes(b *testing.B) {
	r := &rig{policy: spectest.Smallest(), config: Config{Table: targets.NewTable(slog.New(slog.DiscardHandler))}}
	for port := range uint16(100) {
		binding := spec.Binding{
			Address: netip.AddrPortFrom(service.Addr(), port+1), Policy: r.policy.Name, Service: fmt.Sprint("shop/service-", port),
		}
		r.config.Table.Apply(spec.Rules{Policies: []spec.Policy{r.policy}, Bindings: []spec.Binding{binding}})
		r.calls(1, binding.Address, testCall{status: 200})
	}
	b.ReportAllocs()
	for b.Loop() {
		writeMetrics(io.Discard, &r.config)
	}
}
