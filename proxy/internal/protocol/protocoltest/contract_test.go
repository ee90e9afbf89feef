package protocoltest_test

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol/protocoltest"
	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
)

// Each test in this file is one promise of protocol.Exchange or protocol.Handler.

func TestMain(m *testing.M) { Main(m) }

var (
	refused     = protocoltest.Step{Err: protocol.ErrConnectFailed}
	circuitOpen = protocol.Answer{Refusal: protocol.Refusal{Message: protocol.NewMessage(protocol.CircuitOpen, "shop/orders", "", "open")}}
	cached      = protocol.Answer{Response: &protocol.Response{Status: 203, Body: []byte("cached")}}
)

func all(implementation) bool           { return true }
func requests(i implementation) bool    { return i.kind == protocol.HTTP }
func connections(i implementation) bool { return i.kind == protocol.Connection }
func relays(i implementation) bool      { return i.serve != nil }
func httpRelays(i implementation) bool  { return relays(i) && requests(i) }

func forEach(t *testing.T, applies func(implementation) bool, test func(*testing.T, implementation)) {
	for _, i := range implementations {
		if applies(i) {
			t.Run(i.name, func(t *testing.T) { test(t, i) })
		}
	}
}

// serves is an upstream that answers with body. A connection has no status.
func (i implementation) serves(body string) protocoltest.Step {
	step := protocoltest.Step{Body: []byte(body)}
	if i.kind == protocol.HTTP {
		step.Status.HTTP, step.Fields = 200, []protocol.Field{protocol.NewField("Etag", "7")}
	}
	return step
}

// served is what the caller of such an upstream is given.
func (i implementation) served(body string) answer {
	return answer{status: i.serves(body).Status.HTTP, body: body}
}

func (c *call) await(want error) protocol.Outcome {
	c.t.Helper()
	outcome, err := c.Await(WaitLimit, nil)
	Equal(c.t, err, want)
	return outcome
}

func (c *call) relay(delivery protocol.Delivery, want error) protocol.Outcome {
	c.t.Helper()
	outcome, err := c.Relay(delivery)
	Equal(c.t, err, want)
	return outcome
}

func newCopy(t *testing.T, size int) *protocol.Copy {
	c := &protocol.Copy{Max: size}
	t.Cleanup(c.Release)
	return c
}

type copied struct {
	body  string
	whole bool
}

func contents(c *protocol.Copy) copied {
	body, whole := c.Bytes()
	return copied{string(body), whole}
}

func TestARequestReadBeforeSendOutlastsEveryStep(t *testing.T) {
	type head struct {
		method, target, authority, tenant string
		hasBody                           bool
	}
	steps := []func(*call){
		func(c *call) { c.Send(protocol.Attempt{}) },
		func(c *call) { c.await(nil) },
		func(c *call) { c.relay(protocol.Delivery{}, nil) },
	}
	forEach(t, all, func(t *testing.T, i implementation) {
		var want head
		if i.kind == protocol.HTTP {
			want = head{method: method, target: target, authority: host, tenant: "a", hasBody: true}
		}
		c := i.start(t, "order", i.serves("ok"))
		request := c.Request()
		for _, step := range steps {
			step(c)
		}
		tenant, _ := request.Header("x-tenant")
		Equal(t, head{string(request.Method), string(request.Target), string(request.Authority), string(tenant), request.HasBody}, want)
		Equal(t, c.Request(), request)
		Equal(t, c.Info(), protocol.Info{Kind: i.kind, Destination: c.destination})
		Equal(t, c.finish(), i.served("ok"))
	})
}

func TestResponseHasFieldsOnlyWhileItsHeadIsWaiting(t *testing.T) {
	has := func(r *protocol.Response, name string) bool {
		return slices.ContainsFunc(r.Fields, func(f protocol.Field) bool { return f.Is(name) })
	}
	for name, takeHead := range map[string]func(*call){
		"relayed":  func(c *call) { c.relay(protocol.Delivery{}, nil) },
		"replaced": func(c *call) { c.Reply(cached) },
		"collected": func(c *call) {
			c.relay(protocol.Delivery{Copy: newCopy(c.t, 2), CopyOnly: true, Limit: WaitLimit}, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			forEach(t, requests, func(t *testing.T, i implementation) {
				c := i.start(t, "", i.serves("ok"))
				Equal(t, len(c.Response().Fields), 0)
				c.Send(protocol.Attempt{})
				c.await(nil)
				for range 2 {
					head := c.Response()
					Equal(t, head.Status, 200)
					Equal(t, head.Length, 2)
					Equal(t, has(head, "etag"), true)
					Equal(t, has(head, "content-length"), false)
				}
				takeHead(c)
				Equal(t, len(c.Response().Fields), 0)
				c.Reply(cached)
				Equal(t, c.finish().broken, false)
			})
		})
	}
}

func TestWaitEndsWhenReadyAtItsLimitOrWhenTheCallerLeaves(t *testing.T) {
	forEach(t, all, func(t *testing.T, i implementation) {
		c, ready := i.start(t, "", i.serves("ok")), make(chan struct{})
		Equal(t, c.Wait(ready, time.Millisecond), protocol.ErrPending)
		Equal(t, c.Wait(nil, 0), protocol.ErrPending)
		go close(ready)
		Must(t, c.Wait(ready, protocol.Forever))
		c.leave()
		Equal(t, c.Wait(nil, WaitLimit), protocol.ErrCallerLeft)
		Equal(t, c.Wait(ready, WaitLimit), protocol.ErrCallerLeft)
		Equal(t, c.finish().broken, true)
	})
}

// watcher remembers that it was told of a wait for the upstream.
type watcher struct{ waitedOnUpstream bool }

func (w *watcher) Uploading(uploading bool) { w.waitedOnUpstream = w.waitedOnUpstream || !uploading }

func TestAwaitStopsAtItsLimitAndMayBeCalledAgain(t *testing.T) {
	forEach(t, requests, func(t *testing.T, i implementation) {
		step, respond := i.serves("late"), make(chan struct{})
		step.Until = respond
		c := i.start(t, "", step)
		c.Send(protocol.Attempt{})
		var w watcher
		var waited time.Duration
		for !w.waitedOnUpstream { // On a busy machine a limit may pass before Await has had to wait.
			limit := waited + 5*time.Millisecond
			outcome, err := c.Await(limit, &w)
			Equal(t, err, protocol.ErrPending)
			Equal(t, outcome.Waited >= limit && outcome.Waited < WaitLimit, true)
			waited = outcome.Waited
		}
		close(respond)
		outcome := c.await(nil)
		Equal(t, outcome.Status, protocol.Status{HTTP: 200})
		Equal(t, outcome.Waited >= waited, true)
		Equal(t, c.await(nil), outcome)
		c.relay(protocol.Delivery{}, nil)
		Equal(t, c.finish(), i.served("late"))
	})
}

func TestAwaitReportsACallerWhoLeaves(t *testing.T) {
	for name, outlive := range map[string]bool{"and gives up": false, "once, under Outlive": true} {
		t.Run(name, func(t *testing.T) {
			forEach(t, requests, func(t *testing.T, i implementation) {
				step, respond := i.serves("shared"), make(chan struct{})
				step.Until = respond
				c := i.start(t, "", step)
				c.Send(protocol.Attempt{Outlive: outlive})
				c.leave()
				c.await(protocol.ErrCallerLeft)
				if close(respond); !outlive {
					return
				}
				c.await(nil)
				body := newCopy(t, 100)
				c.relay(protocol.Delivery{Copy: body}, nil)
				Equal(t, contents(body), copied{body: "shared", whole: true})
			})
		})
	}
}

func TestACallThatCouldNotConnectIsUntouchedAndMayBeSentAgain(t *testing.T) {
	forEach(t, all, func(t *testing.T, i implementation) {
		c := i.start(t, "order", refused, i.serves("ok"))
		Equal(t, c.Suspend(), protocol.Replay{Replayable: true, Untouched: true})
		c.Send(protocol.Attempt{Retain: true})
		c.await(protocol.ErrConnectFailed)
		Equal(t, c.Suspend(), protocol.Replay{Replayable: true, Untouched: true})
		c.Send(protocol.Attempt{})
		c.await(nil)
		c.relay(protocol.Delivery{}, nil)
		Equal(t, c.Suspend().Replayable, false)
		Equal(t, c.finish(), i.served("ok"))
	})
}

func TestACallThatReachedAServerStaysTouched(t *testing.T) {
	forEach(t, requests, func(t *testing.T, i implementation) {
		c := i.start(t, "order", protocoltest.Step{Err: protocol.ErrUpstreamClosed}, refused)
		for _, want := range []error{protocol.ErrUpstreamClosed, protocol.ErrConnectFailed} {
			c.Send(protocol.Attempt{Retain: true})
			c.await(want)
			Equal(t, c.Suspend(), protocol.Replay{Replayable: true, Untouched: false})
		}
		c.Reply(cached)
		Equal(t, c.finish(), answer{status: 203, body: "cached"})
	})
}

func TestOnlyARetainedRequestIsSentAgain(t *testing.T) {
	for name, test := range map[string]struct {
		size               int
		retain, replayable bool
	}{
		"retained":                   {size: 5, retain: true, replayable: true},
		"the largest body":           {size: protocol.MaxRetained, retain: true, replayable: true},
		"too large a body":           {size: protocol.MaxRetained + 1, retain: true},
		"not retained":               {size: 5},
		"not retained, and no body":  {},
		"retained, but with no body": {retain: true, replayable: true},
	} {
		t.Run(name, func(t *testing.T) {
			forEach(t, requests, func(t *testing.T, i implementation) {
				c := i.start(t, strings.Repeat("x", test.size), i.serves("first"), i.serves("second"))
				c.Request() // Reading the head must not retain it.
				c.Send(protocol.Attempt{Retain: test.retain})
				c.await(nil)
				Equal(t, c.Suspend().Replayable, test.replayable)
				c.Send(protocol.Attempt{Retain: true})
				c.await(nil)
				c.relay(protocol.Delivery{}, nil)
				want := i.served("first")
				if test.replayable {
					want = i.served("second")
				}
				Equal(t, c.finish(), want)
			})
		})
	}
}

func TestEachAttemptIsGivenTheWholeRequest(t *testing.T) {
	forEach(t, httpRelays, func(t *testing.T, i implementation) {
		body := strings.Repeat("order", 10_000)
		c := i.start(t, body, i.serves("first"), i.serves("second"))
		for range 2 {
			c.Send(protocol.Attempt{Retain: true})
			c.await(nil)
			Equal(t, Receive(t, c.upstream.received), received{target: target, body: body})
		}
		Equal(t, c.finish(), i.served("second"))
	})
}

func TestTargetHoldsForOneAttempt(t *testing.T) {
	forEach(t, httpRelays, func(t *testing.T, i implementation) {
		c := i.start(t, "", i.serves("batch"), i.serves("own"))
		c.Request()
		c.Send(protocol.Attempt{Retain: true, Target: []byte("/batch")})
		c.await(nil)
		Equal(t, Receive(t, c.upstream.received).target, "/batch")
		Equal(t, string(c.Request().Target), target)
		c.Send(protocol.Attempt{})
		c.await(nil)
		Equal(t, Receive(t, c.upstream.received).target, target)
	})
}

func TestRelayForwardsTheResponseWhateverBecomesOfItsCopy(t *testing.T) {
	for room, want := range map[int]copied{5: {body: "hello", whole: true}, 4: {}} {
		forEach(t, requests, func(t *testing.T, i implementation) {
			c, body := i.start(t, "", i.serves("hello")), newCopy(t, room)
			c.Send(protocol.Attempt{})
			c.await(nil)
			outcome := c.relay(protocol.Delivery{Copy: body, ExtraHeaders: []protocol.Field{protocol.NewField(extraHeader, "added")}}, nil)
			Equal(t, outcome.Status, protocol.Status{HTTP: 200})
			Equal(t, contents(body), want)
			Equal(t, c.finish(), answer{status: 200, extra: "added", body: "hello"})
		})
	}
}

func TestRelayReportsATruncatedBody(t *testing.T) {
	forEach(t, requests, func(t *testing.T, i implementation) {
		step := i.serves("half")
		step.BodyErr = protocol.ErrUpstreamClosed
		c := i.start(t, "", step)
		c.Send(protocol.Attempt{})
		c.await(nil)
		c.relay(protocol.Delivery{}, protocol.ErrUpstreamClosed)
		Equal(t, c.finish().broken, true)
	})
}

func TestCopyOnlyForwardsAndCommitsNothing(t *testing.T) {
	for room, want := range map[int]error{5: nil, 4: protocol.ErrTooLarge} {
		forEach(t, requests, func(t *testing.T, i implementation) {
			c, body := i.start(t, "", i.serves("hello")), newCopy(t, room)
			c.Send(protocol.Attempt{Retain: true})
			c.await(nil)
			c.relay(protocol.Delivery{Copy: body, CopyOnly: true, Limit: WaitLimit}, want)
			Equal(t, contents(body) == copied{body: "hello", whole: true}, !errors.Is(want, protocol.ErrTooLarge))
			Equal(t, c.Suspend().Replayable, true)
			c.Reply(cached)
			Equal(t, c.finish(), answer{status: 203, body: "cached"})
		})
	}
}

func TestAConnectionHasNoResponseToCopy(t *testing.T) {
	forEach(t, connections, func(t *testing.T, i implementation) {
		c, body := i.start(t, "", i.serves("hello")), newCopy(t, 100)
		c.Send(protocol.Attempt{})
		Equal(t, c.await(nil).Status, protocol.Status{})
		Equal(t, c.Response().Shareable(), false)
		c.relay(protocol.Delivery{Copy: newCopy(t, 100), CopyOnly: true}, protocol.ErrTooLarge)
		c.relay(protocol.Delivery{Copy: body}, nil)
		Equal(t, contents(body), copied{})
		Equal(t, c.finish(), i.served("hello"))
	})
}

func TestTheFirstAnswerStands(t *testing.T) {
	forEach(t, all, func(t *testing.T, i implementation) {
		refusal := answer{broken: true}
		if i.kind == protocol.HTTP {
			refusal = answer{status: 503, body: string(circuitOpen.Refusal.Problem)}
		}

		c := i.start(t, "", i.serves("ok"))
		c.Reply(circuitOpen)
		c.Reply(cached)
		c.Send(protocol.Attempt{})
		Equal(t, c.Suspend(), protocol.Replay{Replayable: false, Untouched: true})
		Equal(t, c.finish(), refusal)

		c = i.start(t, "", i.serves("ok"))
		c.Send(protocol.Attempt{Retain: true})
		c.await(nil)
		c.Reply(circuitOpen)
		c.relay(protocol.Delivery{}, nil)
		Equal(t, c.finish(), refusal)

		c = i.start(t, "", i.serves("ok"), refused)
		c.Send(protocol.Attempt{Retain: true})
		c.await(nil)
		c.relay(protocol.Delivery{}, nil)
		c.Reply(circuitOpen)
		c.Send(protocol.Attempt{})
		Equal(t, c.finish(), i.served("ok"))
	})
}

func TestHoldLastsAsLongAsAConnectionAndNoTimeForARequest(t *testing.T) {
	forEach(t, all, func(t *testing.T, i implementation) {
		c := i.start(t, "", i.serves("ok"))
		c.Send(protocol.Attempt{})
		c.await(nil)
		c.relay(protocol.Delivery{}, nil)
		var released atomic.Int32
		for range 2 {
			c.Hold(func() { released.Add(1) })
		}
		Equal(t, released.Load() == 0, i.kind == protocol.Connection)
		c.finish()
		Equal(t, released.Load(), 2)
	})
}

func TestARelayForwardsWhatTheHandlerLeavesUncommitted(t *testing.T) {
	for name, handle := range map[string]func(*call){
		"not sent":  func(*call) {},
		"sent":      func(c *call) { c.Send(protocol.Attempt{}) },
		"suspended": func(c *call) { c.Send(protocol.Attempt{Retain: true}); c.Suspend() },
		"answered":  func(c *call) { c.Send(protocol.Attempt{}); c.await(nil) },
	} {
		t.Run(name, func(t *testing.T) {
			forEach(t, relays, func(t *testing.T, i implementation) {
				c := i.start(t, "order", i.serves("ok"))
				handle(c)
				Equal(t, c.finish(), i.served("ok"))
			})
		})
	}
}

func TestAnAnswerIsNotCompleteUntilServeReturns(t *testing.T) {
	for name, commit := range map[string]func(*call){
		"relayed": func(c *call) { c.relay(protocol.Delivery{}, nil) },
		"replied": func(c *call) { c.Reply(circuitOpen) },
	} {
		t.Run(name, func(t *testing.T) {
			forEach(t, relays, func(t *testing.T, i implementation) {
				c := i.start(t, "", i.serves("ok"))
				c.Send(protocol.Attempt{})
				c.await(nil)
				commit(c)
				// A wrong relay needs a moment to show itself. A right one passes however long this takes.
				Equal(t, c.Wait(nil, 20*time.Millisecond), protocol.ErrPending)
				Equal(t, len(c.answered), 0)
				c.finish()
			})
		})
	}
}
