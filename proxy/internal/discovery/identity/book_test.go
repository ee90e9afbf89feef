package identity

import (
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

var checkout = spec.Caller{Namespace: "shop", ServiceAccount: "checkout"}

// These addresses are only ever keys.
func address(n int) netip.Addr { return netip.AddrFrom4([4]byte{127, 0, byte(n >> 8), byte(n)}) }

func say(b *Cache, n int, caller spec.Caller) {
	b.Identify([]spec.Identity{{IP: address(n), Caller: caller}})
}

// visit makes one call on a connection of its own, and checks who it is from and how long it waited.
func visit(t *testing.T, b *Cache, n int, need Need, want spec.Caller, wait time.Duration) {
	t.Helper()
	c, start := b.Open(address(n)), time.Now()
	defer c.Close()
	if got := c.Origin(need); got.Caller != want || got.IP != address(n) || time.Since(start) != wait {
		t.Fatalf("got %v after %s, want %v after %s", got.Caller, time.Since(start), want, wait)
	}
}

func TestEachNeedWaitsOnceForAnOperatorThatSaysNothing(t *testing.T) {
	for need, wait := range map[Need]time.Duration{Nothing: 0, Hint: briefWait, Answer: longWait, Name: longWait} {
		synctest.Test(t, func(t *testing.T) {
			b := NewCache()
			visit(t, b, 1, need, spec.Caller{}, wait)
			visit(t, b, 1, need, spec.Caller{}, 0)
			if b.SetConnected(false); need != Name {
				wait = 0
			}
			visit(t, b, 2, need, spec.Caller{}, wait)
		})
	}
}

func TestOnlyAnAllowListWaitsPastTheAnswerForAName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewCache()
		time.AfterFunc(time.Millisecond, func() { say(b, 1, spec.Caller{}) })
		time.AfterFunc(time.Second, func() { say(b, 1, checkout) })
		visit(t, b, 1, Answer, spec.Caller{}, time.Millisecond)
		visit(t, b, 1, Name, checkout, time.Second-time.Millisecond)

		// The pod goes, and some time later the next to have its address calls before the API knows.
		say(b, 1, spec.Caller{})
		time.Sleep(10 * time.Second)
		time.AfterFunc(time.Second, func() { say(b, 1, checkout) })
		visit(t, b, 1, Name, checkout, time.Second)
	})
}

func TestWithoutTheOperatorOnlyAnAddressInUseKeepsItsIdentity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewCache()
		for n := range 4 {
			b.Open(address(n)).Close()
			say(b, n, checkout)
		}
		open := b.Open(address(0))
		time.Sleep(2 * handOver)
		visit(t, b, 3, Nothing, checkout, 0)

		b.SetConnected(false)
		time.Sleep(handOver)
		visit(t, b, 1, Nothing, checkout, 0)
		b.SetConnected(false) // Each failed attempt says so again.
		time.Sleep(time.Second)
		visit(t, b, 0, Nothing, checkout, 0)
		visit(t, b, 1, Nothing, checkout, 0)
		visit(t, b, 2, Nothing, spec.Caller{}, 0)
		b.SetConnected(true)
		visit(t, b, 3, Nothing, spec.Caller{}, 0) // The new stream has yet to vouch for it.
		if open.Origin(Name).Caller != checkout {
			t.Error("an open connection lost its identity")
		}
	})
}

func TestAScanPushesOutNoPodAndNoOpenConnection(t *testing.T) {
	b := NewCache()
	pod := b.Open(address(0))
	say(b, 0, checkout)
	pod.Close()
	for n := range 3 * spec.MaxIdentified {
		b.Open(address(n + 1)).Close()
	}
	if len(b.clients) != spec.MaxIdentified || len(b.identify)+len(b.forget) > spec.MaxIdentified || b.clients[address(0)] != pod {
		t.Fatalf("there are %d clients, and the pod is %v", len(b.clients), b.clients[address(0)])
	}
	for n := range spec.MaxIdentified {
		b.Open(address(n))
	}
	synctest.Test(t, func(t *testing.T) { visit(t, b, spec.MaxIdentified, Name, spec.Caller{}, 0) })
	if len(b.clients) != spec.MaxIdentified || b.clients[address(0)] != pod {
		t.Fatal("an open connection made way")
	}
}

func TestTheOperatorFollowsExactlyTheAddressesInTheBook(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, followed := NewCache(), map[netip.Addr]bool{}
		var open []*Client
		t.Repeat(map[string]func(*rapid.T){
			"open": func(t *rapid.T) { open = append(open, b.Open(address(rapid.IntRange(0, 3).Draw(t, "n")))) },
			"close": func(*rapid.T) {
				if len(open) > 0 {
					open[0].Close()
					open = open[1:]
				}
			},
			"evict":     func(*rapid.T) { b.evictOne() },
			"answer":    func(t *rapid.T) { say(b, rapid.IntRange(0, 3).Draw(t, "n"), checkout) },
			"ask again": func(*rapid.T) { b.AskAgain() },
			"reconnect": func(*rapid.T) { clear(followed); b.SetConnected(true) },
			"send": func(t *rapid.T) {
				forget, identify := b.Changes()
				for _, ip := range forget {
					delete(followed, ip)
				}
				for _, ip := range identify {
					followed[ip] = true
				}
				for n := range 4 {
					if followed[address(n)] != (b.clients[address(n)] != nil) {
						t.Fatalf("the operator follows %v, but the book has %v", followed, b.clients)
					}
				}
			},
		})
	})
}

func TestAnIdleAddressIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewCache()
		b.Open(address(0))
		b.Open(address(1)).Close()
		b.Changes()
		time.Sleep(keepIdle + time.Second)
		b.Expire()
		if forget, _ := b.Changes(); !slices.Equal(forget, []netip.Addr{address(1)}) {
			t.Errorf("forgot %v", forget)
		}
	})
}
