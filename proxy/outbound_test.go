package proxy_test

import (
	"net/netip"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/targets"
	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
)

func TestACallToAHostsDeadAddressReachesItsLiveOne(t *testing.T) {
	for name, silent := range map[string]bool{"refusing": false, "silent": true} {
		t.Run(name, func(t *testing.T) {
			live := netip.MustParseAddrPort(HTTPServer(t, EchoesStatus))
			dead := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.2"), live.Port())
			if silent {
				BlackHoleAt(t, dead)
			}
			s := StartSidecar(t, dead.String()).ApplyToHost("api.example.com")
			addresses := []netip.Addr{dead.Addr(), netip.MustParseAddr("127.0.0.3"), live.Addr()}
			s.Table.SetHostAddresses([]targets.Host{{Name: "api.example.com", Addresses: addresses}})
			Gets(t, s.Client(), "http://api.example.com/", 200)
			s.Counted(Outcomes{Successes: 1})
		})
	}
}
