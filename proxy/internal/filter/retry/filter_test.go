package retry

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/upstream"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

const ms = time.Millisecond

// answer is what the upstream does with one attempt.
type answer struct {
	after  time.Duration
	status int
	err    error
}

// script is an Exchange, and the Progress of its call. Its last answer repeats.
type script struct {
	protocol.Exchange
	request           protocol.Request
	answers           []answer
	sent              []protocol.Attempt
	waited            time.Duration
	tooLarge, tripped bool
	slowAt            time.Time
	duringBackoff     func(*script) error
}

func (s *script) Kind() protocol.Kind        { return protocol.HTTP }
func (s *script) Request() *protocol.Request { return &s.request }
func (s *script) Retain()                    {}
func (s *script) Replayable() bool           { return !s.tooLarge }
func (s *script) Untouched() bool            { return s.answer().err == protocol.ErrConnectFailed } //nolint:errorlint // Never wrapped.
func (s *script) Waited() time.Duration      { return s.waited }
func (s *script) Send(a protocol.Attempt)    { s.sent, s.waited = append(s.sent, a), 0 }
func (s *script) answer() answer             { return s.answers[min(len(s.sent), len(s.answers))-1] }
func (s *script) Slow()                      { s.slowAt = time.Now() }
func (s *script) Streaming()                 {}
func (s *script) Tripped() bool              { return s.tripped }

func (s *script) Relay([]protocol.Field) (protocol.Status, error) {
	return protocol.Status{HTTP: s.answer().status}, nil
}

func (s *script) Await(limit time.Duration) (protocol.Status, error) {
	a := s.answer()
	until := max(s.waited, min(limit, a.after))
	time.Sleep(until - s.waited)
	if s.waited = until; until < a.after {
		return protocol.Status{}, protocol.ErrPending
	}
	return protocol.Status{HTTP: a.status}, a.err
}

func (s *script) Wait(_ <-chan struct{}, limit time.Duration) error {
	if time.Sleep(limit); s.duringBackoff != nil {
		return s.duringBackoff(s)
	}
	return protocol.ErrPending
}

func newStage() *Filter {
	return &Filter{
		Rules: &spec.Retry{MaxAttempts: 3, PerTryTimeout: spec.Duration(300 * ms), Backoff: spec.Duration(20 * ms), BudgetPercent: 20,
			HTTPStatuses: []spec.StatusRange{{From: 502, To: 504}, {From: 429, To: 429}}},
		Budget: new(Budget),
		Next:   &upstream.Filter{Failures: *spectest.Smallest().Failures},
	}
}

func calling(method string, answers ...answer) (*script, filter.Context) {
	x, rc := &script{request: protocol.Request{Method: []byte(method)}, answers: answers}, filter.NewContext()
	rc.Progress = x
	return x, rc
}

func inBubble(t *testing.T, test func(t *testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(-uptime.Now())
		test(t)
	})
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

var (
	ok, busy, slowOK = answer{status: 200}, answer{status: 503}, answer{after: time.Second, status: 200}
	cut, refused     = answer{err: protocol.ErrCut}, answer{err: protocol.ErrConnectFailed}
)

func TestWhatIsRetried(t *testing.T) {
	type setting struct {
		*Filter
		x    *script
		plan *filter.Context
	}
	type end struct {
		attempts, status int
		outcome          filter.Verdict
		err              error
	}
	spent := func(s setting) {
		for s.Budget.withdraw(uptime.Now(), 0) {
			continue
		}
	}
	during := func(happens func(*script), err error) func(setting) {
		return func(s setting) { s.x.duringBackoff = func(x *script) error { happens(x); return err } }
	}
	const good, bad = filter.Success, filter.Failure
	for _, c := range []struct {
		name, method string
		answers      []answer
		edit         func(setting)
		want         end
	}{
		{"a listed status", "GET", []answer{busy, ok}, nil, end{2, 200, good, nil}},
		{"a listed status that is no failure", "GET", []answer{{status: 429}, ok}, nil, end{2, 200, good, nil}},
		{"another status", "GET", []answer{{status: 500}}, nil, end{1, 500, bad, nil}},
		{"to maxAttempts", "GET", []answer{busy, cut, {status: 504}}, nil, end{3, 504, bad, nil}},
		{"a stale connection", "GET", []answer{{err: protocol.ErrNotTaken}, ok}, nil, end{2, 200, good, nil}},
		{"a POST that was answered", "POST", []answer{busy}, nil, end{1, 503, bad, nil}},
		{"a POST that was cut", "POST", []answer{cut}, nil, end{1, 0, bad, protocol.ErrCut}},
		{"a POST that was not sent", "POST", []answer{refused, busy}, nil, end{2, 503, bad, nil}},
		{"a POST declared idempotent", "POST", []answer{busy, ok}, func(s setting) { s.Idempotent = new(true) }, end{2, 200, good, nil}},
		{"a GET declared not to be", "GET", []answer{busy}, func(s setting) { s.Idempotent = new(false) }, end{1, 503, bad, nil}},
		{"a large body", "PUT", []answer{busy}, func(s setting) { s.x.tooLarge = true }, end{1, 503, bad, nil}},
		{"a probe", "GET", []answer{busy}, func(s setting) { s.plan.Probe = true }, end{1, 503, bad, nil}},
		{"an open circuit", "GET", []answer{busy}, func(s setting) { s.x.tripped = true }, end{1, 503, bad, nil}},
		{"no budget", "GET", []answer{busy}, spent, end{1, 503, bad, nil}},
		{"no time for the backoff", "GET", []answer{busy}, func(s setting) { s.plan.Budget = 10 * ms }, end{1, 503, bad, nil}},
		{"a trip in the backoff", "GET", []answer{busy}, during(func(x *script) { x.tripped = true }, protocol.ErrPending), end{1, 503, bad, nil}},
		{"a body that outgrows its copy", "PUT", []answer{busy}, during(func(x *script) { x.tooLarge = true }, protocol.ErrPending), end{1, 503, bad, nil}},
		{"leaving in the backoff", "GET", []answer{busy}, during(func(*script) {}, protocol.ErrCallerLeft), end{1, 503, bad, protocol.ErrCallerLeft}},
		{"leaving early in a retry", "GET", []answer{slowOK, {err: protocol.ErrCallerLeft}}, nil, end{2, 0, bad, protocol.ErrCallerLeft}},
		{"perTryTimeout, but for the last attempt", "GET", []answer{slowOK}, nil, end{3, 200, good, nil}},
		{"perTryTimeout and a POST", "POST", []answer{slowOK}, nil, end{1, 200, good, nil}},
		{"perTryTimeout and a POST still connecting", "POST", []answer{{after: time.Second, err: protocol.ErrConnectFailed}, ok}, nil, end{2, 200, good, nil}},
		{"perTryTimeout and a large body", "PUT", []answer{slowOK}, func(s setting) { s.x.tooLarge = true }, end{1, 200, good, nil}},
		{"perTryTimeout and a stream", "GET", []answer{slowOK}, func(s setting) { s.Streaming = true }, end{1, 200, good, nil}},
		{"perTryTimeout and no budget", "GET", []answer{slowOK}, spent, end{1, 200, good, nil}},
	} {
		t.Run(c.name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				s := newStage()
				x, rc := calling(c.method, c.answers...)
				if c.edit != nil {
					c.edit(setting{s, x, &rc})
				}
				r := s.Serve(x, rc)
				equal(t, end{len(x.sent), r.Status.HTTP, r.Verdict, r.Err}, c.want)
			})
		})
	}
}

func TestTheTimeoutAndTheSlowClockRunAcrossAttempts(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		x, rc := calling("GET", slowOK)
		rc.Budget, rc.SlowAfter = 700*ms, 650*ms
		began := time.Now()
		equal(t, newStage().Serve(x, rc).Err, protocol.ErrPending)
		equal(t, time.Since(began), 700*ms)
		equal(t, x.slowAt.Sub(began), 650*ms)

		x, rc = calling("GET", answer{after: 100 * ms, status: 503}, slowOK)
		rc.Budget, began = 250*ms, time.Now()
		equal(t, newStage().Serve(x, rc).Err, protocol.ErrPending)
		equal(t, time.Since(began), 250*ms)
	})
}

func TestARetryIsFreshUnlessAnEndpointWasChosen(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		for to, fresh := range map[netip.AddrPort]bool{{}: true, netip.MustParseAddrPort("127.0.0.1:1"): false} {
			x, rc := calling("GET", busy, ok)
			rc.To = to
			newStage().Serve(x, rc)
			equal(t, [2]bool{x.sent[0].Fresh, x.sent[1].Fresh}, [2]bool{false, fresh})
		}
	})
}

func TestBackoffIsJitteredAndBounded(t *testing.T) {
	for attempt, base := range map[int]time.Duration{1: 20 * ms, 2: 40 * ms, 4: 160 * ms, 9: 160 * ms} {
		least, most := protocol.Forever, time.Duration(0)
		for range 1000 {
			pause := backoff(20*ms, attempt)
			least, most = min(least, pause), max(most, pause)
		}
		equal(t, least >= base/2 && least < base*3/4 && most > base*5/4 && most < base*3/2, true)
	}
	equal(t, backoff(0, 1), 0)
	equal(t, backoff(protocol.Forever, 9) > 0, true)
}

func TestTheBudgetIsAShareOfRecentCallsWithAFloor(t *testing.T) {
	var b Budget
	allowed := func(now time.Duration, calls int) (n int) {
		for range calls {
			b.deposit(now)
		}
		for b.withdraw(now, 20) {
			n++
		}
		return n
	}
	equal(t, allowed(0, 1), 3)
	equal(t, allowed(999*ms, 1), 0)
	equal(t, allowed(time.Second, 998), 197)
	equal(t, allowed(2*time.Second, 0), 3)
	for range 100000 {
		b.deposit(3 * time.Second)
	}
	equal(t, allowed(13*time.Second, 100), 20)
}

func TestAFirstAttemptThatSucceedsAllocatesNothing(t *testing.T) {
	s := newStage()
	x, rc := calling("GET", ok)
	equal(t, testing.AllocsPerRun(1000, func() {
		x.sent = x.sent[:0]
		s.Serve(x, rc)
	}), 0)
}
