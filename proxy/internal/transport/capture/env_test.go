package capture

import (
	"flag"
	"net/netip"
	"strings"
	"testing"
)

func TestEnvCaptureHoldsThePodUntilTheSidecarBeats(t *testing.T) {
	if !isolated(t) {
		return
	}
	buildPod(t, families{ipv4: true})
	if message, err := runCapture(t, "--env", "--wait=50ms"); err == nil || !strings.Contains(message, "no heartbeat within 50ms, so the pod is not started") {
		t.Fatalf("with no sidecar Run gave %q, %v", message, err)
	}
	defer startBeating(t)()
	if message, err := runCapture(t, "--env", "--wait", waitTimeout.String()); message != "" || err != nil {
		t.Fatalf("Run gave %q, %v", message, err)
	}
}

func TestSkips(t *testing.T) {
	var skips Skips
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	skips.AddFlags(flags)
	must(t, flags.Parse([]string{"--skip-ports=443,9000-9100", "--skip-cidrs=192.0.2.128/25,2001:db8:5::/48"}))
	for address, want := range map[string]bool{
		"192.0.2.2:443": true, "192.0.2.2:9000": true, "192.0.2.2:9100": true, "192.0.2.128:80": true, "[2001:db8:5::2]:80": true,
		"169.254.7.2:80": true, "[fe80::2%eth0]:80": true, "192.0.2.127:8999": false, "[2001:db8::2]:9101": false,
	} {
		if got := skips.Has(netip.MustParseAddrPort(address)); got != want {
			t.Errorf("%s: skipped is %t", address, got)
		}
	}
}
