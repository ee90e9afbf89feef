package reports

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestRoutesAndKeysAreAdmittedOnlyAsThePolicyHasThem(t *testing.T) {
	g := scopeOf(&spec.Policy{Name: payments.Name, Generation: 2, Routes: []spec.Route{{Name: "charge"}}})[parseName(payments.Name)]
	for _, c := range []struct {
		route, key string
		generation int64
		admitted   int
	}{
		{"default", "", 2, 1},
		{"charge", spec.HashKey(nil).String(), 2, 1},
		{"charge", spec.OverflowKey, 2, 1},
		{"charge", "a-raw-token", 2, 0},
		{"removed", "", 2, 0},
		{"removed", "", 1, 1},
		{strings.Repeat("x", 64), "", 1, 0},
	} {
		report := reportOf(open(spec.CircuitID{Service: payments.Name, Route: c.route, Key: c.key}))
		report.Generation = c.generation
		if got := g.sanitize(report).Circuits; len(got) != c.admitted {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestEjectedEndpointsAreBounded(t *testing.T) {
	binding, report := spec.Binding{Service: payments.Name}, reportOf()
	for i := range 2 * spec.MaxReportedCircuits {
		endpoint := netip.MustParseAddrPort(fmt.Sprintf("10.1.0.%d:80", i))
		binding.Endpoints = append(binding.Endpoints, endpoint)
		report.Ejected = append(report.Ejected, open(spec.CircuitID{Service: payments.Name, Endpoint: endpoint}))
	}
	scope := Scope{}
	scope.AddAddress(payments, binding)
	if got := scope[parseName(payments.Name)].sanitize(report).Ejected; len(got) != spec.MaxReportedCircuits {
		t.Errorf("got %d", len(got))
	}
}

func TestAPolicyIsGivenOnlyForWhatItIsBoundTo(t *testing.T) {
	scope := Scope{}
	scope.AddInbound(payments, spec.InboundBinding{Service: "shop/payments"})
	scope.AddHost(ledger, spec.HostBinding{Host: "*.example.com"})
	owner := &spec.Policy{Name: "shop/owner"}
	scope.AddOwner(owner, spec.Binding{Service: "shop/payments"})
	for question, want := range map[[2]string]*spec.Policy{
		{"shop/payments", "shop/payments"}: payments,
		{"shop/payments", "shop/other"}:    nil,
		{"shop/payments", ""}:              nil,
		{"shop/ledger", "a.example.com"}:   ledger,
		{"shop/ledger", "*.example.com"}:   ledger,
		{"shop/ledger", "example.org"}:     nil,
		{"shop/owner", "shop/payments"}:    owner,
		{"shop/owner", "shop/other"}:       nil,
		{"shop/unknown", "shop/payments"}:  nil,
	} {
		if got := scope.PolicyFor(question[0], question[1]); got != want {
			t.Errorf("%q: got %+v", question, got)
		}
	}
}
