package filter_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestForcedOpenRefusesAllAndSendsNothing(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		s := StartSidecar(t, HTTPServer(t, func(http.ResponseWriter, *http.Request) { t.Error("a call arrived") }))
		refusal := Gets(t, clientOf(s.Apply(Overridden(spec.ForceOpen))), "http://payments/", 503, 503)
		Equal(t, refusal.Header.Get("Fusebox-Rule"), "Override")
		Equal(t, strings.Contains(refusal.Body, `forced open: a \"failover\"`), true)
		s.IsReset("\x00")
		s.Counted(Outcomes{Refused: 3})
	})
}

func TestForcedClosedRunsTheBreakerButRefusesNothing(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		s := StartSidecar(t, HTTPServer(t, EchoesStatus)).Apply(OpensAfter(1), Overridden(spec.ForceClosed))
		client := clientOf(s)
		Gets(t, client, "http://payments/500", 500, 500)
		Gets(t, client, "http://payments/", 200)
		s.CircuitIs(spec.Open)
		s.Apply(OpensAfter(1))
		Gets(t, client, "http://payments/", 503)
	})
}

func TestBypassTurnsEveryRuleOffAndKeepsTheCircuit(t *testing.T) {
	s := OpenCircuit(t).Apply(OpensAfter(1), Overridden(spec.Bypass), TimesOutAfter(time.Millisecond), ManyRules)
	Gets(t, s.Client(), "http://payments/500", 500, 500)
	s.Apply(OpensAfter(1))
	Gets(t, s.Client(), "http://payments/", 503)
}

func TestAPolicysOverrideBeatsARoutes(t *testing.T) {
	route := func(p *spec.Policy) {
		p.Routes = []spec.Route{{
			Name: "down", Matches: []spec.Match{{Path: "/201"}}, RuleSet: spec.RuleSet{Override: &spec.Override{State: spec.ForceOpen}},
		}}
	}
	s := StartSidecar(t, HTTPServer(t, EchoesStatus)).Apply(route)
	client := s.Client()
	Gets(t, client, "http://payments/201", 503)
	Gets(t, client, "http://payments/200", 200)
	s.Apply(route, Overridden(spec.ForceClosed))
	Gets(t, client, "http://payments/201", 201)
}

// No rules arrive after the first, as when the operator is down.
func TestAnOverrideExpiresByItself(t *testing.T) {
	for _, byOwner := range []bool{false, true} {
		s := StartSidecar(t, HTTPServer(t, EchoesStatus))
		own, forced := PolicyWith(), PolicyWith(Overridden(spec.ForceOpen))
		until := time.Now().Add(500 * time.Millisecond)
		forced.Name, forced.Override.Until = "billing/payments", until
		binding := spec.Binding{Address: s.Upstream, Policy: forced.Name, Service: "billing/payments"}
		if byOwner {
			binding.Policy, binding.Owner = own.Name, forced.Name
		}
		s.Table.Apply(spec.Rules{Policies: []spec.Policy{own, forced}, Bindings: []spec.Binding{binding}})

		client := s.Client()
		Eventually(t, "the override to expire", func() bool {
			r := Get(t.Context(), client, "http://payments/")
			Must(t, r.Err)
			if r.Status != http.StatusOK {
				Equal(t, r.Header.Get("Fusebox-Policy"), forced.Name)
			}
			return r.Status == http.StatusOK
		})
		Equal(t, time.Now().After(until), true)
	}
}

func TestObserveDecidesAndChangesNoCall(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		release := make(chan struct{})
		s := StartSidecar(t, HTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
			BlockUntil(t, release)
			EchoesStatus(w, r)
		})).Apply(ManyRules, OpensAfter(1), TimesOutAfter(20*time.Millisecond), Observing)
		client, late := clientOf(s), make(chan Reply)
		go func() { late <- Get(t.Context(), client, "http://payments/") }()
		s.CircuitBecomes(spec.Open) // The timeout was counted,
		close(release)
		Equal(t, Receive(t, late).Status, http.StatusOK) // but it cut nothing.
		Equal(t, Gets(t, client, "http://payments/500", 500).Header.Get("Fusebox-Reason"), "")
		s.Counted(Outcomes{Failures: 1, Refused: 1})
	})
}

func TestObserveInventsNoAnswer(t *testing.T) {
	for _, says := range []string{PlainGET, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "\x00"} {
		s := StartSidecar(t, RefusingAddress(t)).Apply(OpensAfter(1), Observing)
		s.IsReset(says)
		s.CircuitIs(spec.Open)
	}
	for _, request := range BrokenRequests() {
		_, client, server := Connect(t, UnderPolicy(t, Observing))
		client.Passes(PlainGET, server)
		server.Passes(PlainOK, client)
		client.Passes(request, server)
	}
	s := StartSidecar(t, GRPCServer(t)).Apply(OpensAfter(1), Observing)
	client := s.GRPCClient(t)
	client.Passes(codes.Internal)
	client.Passes(codes.OK)
	s.CircuitIs(spec.Open)
}
