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

func say(c *Cache, n int, caller spec.Caller) {
	c.Identify([]spec.Identity{{IP: address(n), Caller: caller}})
}

// visit makes one call on a connection of its own, and checks who it is from and how long it waited.
func visit(t *testing.T, c *Cache, n int, need Need, want spec.Caller, wait time.Duration) {
	t.Helper()
	client, start := c.Open(address(n)), time.Now()
	defer client.Close()
	if got := client.Origin(need); got.Caller != want || got.IP != address(n) || time.Since(start) != wait {
		t.Fatalf("got %v after %s, want %v after %s", got.Caller, time.Since(start), want, wait)
	}
}

func TestEachNeedWaitsOnceForAnOperatorThatSaysNothing(t *testing.T) {
	for need, wait := range map[Need]time.Duration{Nothing: 0, Hint: briefWait, Answer: longWait, Name: longWait} {
		synctest.Test(t, func(t *testing.T) {
			c := NewCache()
			visit(t, c, 1, need, spec.Caller{}, wait)
			visit(t, c, 1, need, spec.Caller{}, 0)
			if c.SetConnected(false); need != Name {
				wait = 0
			}
			visit(t, c, 2, need, spec.Caller{}, wait)
		})
	}
}

func TestOnlyAnAllowListWaitsPastTheAnswerForAName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewCache()
		time.AfterFunc(time.Millisecond, func() { say(c, 1, spec.Caller{}) })
		time.AfterFunc(time.Second, func() { say(c, 1, checkout) })
		visit(t, c, 1, Answer, spec.Caller{}, time.Millisecond)
		visit(t, c, 1, Name, checkout, time.Second-time.Millisecond)

		// The pod goes, and some time later the next to have its address calls before the API knows.
		say(c, 1, spec.Caller{})
		time.Sleep(10 * time.Second)
		time.AfterFunc(time.Second, func() { say(c, 1, checkout) })
		visit(t, c, 1, Name, checkout, time.Second)
	})
}

func TestWithoutTheOperatorOnlyAnAddressInUseKeepsItsIdentity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewCache()
		for n := range 4 {
			c.Open(address(n)).Close()
			say(c, n, checkout)
		}
		open := c.Open(address(0))
		time.Sleep(2 * addressReuseAfter)
		visit(t, c, 3, Nothing, checkout, 0)

		c.SetConnected(false)
		time.Sleep(addressReuseAfter)
		visit(t, c, 1, Nothing, checkout, 0)
		c.SetConnected(false) // Each failed attempt says so again.
		time.Sleep(time.Second)
		visit(t, c, 0, Nothing, checkout, 0)
		visit(t, c, 1, Nothing, checkout, 0)
		visit(t, c, 2, Nothing, spec.Caller{}, 0)
		c.SetConnected(true)
		visit(t, c, 3, Nothing, spec.Caller{}, 0) // The new stream has yet to vouch for it.
		if open.Origin(Name).Caller != checkout {
			t.Error("an open connection lost its identity")
		}
	})
}

func TestAScanPushesOutNoPodAndNoOpenConnection(t *testing.T) {
	c := NewCache()
	pod := c.Open(address(0))
	say(c, 0, checkout)
	pod.Close()
	for n := range 3 * spec.MaxIdentified {
		c.Open(address(n + 1)).Close()
	}
	if len(c.clients) != spec.MaxIdentified || len(c.identify)+len(c.forget) > spec.MaxIdentified || c.clients[address(0)] != pod {
		t.Fatalf("there are %d clients, and the pod is %v", len(c.clients), c.clients[address(0)])
	}
	for n := range spec.MaxIdentified {
		c.Open(address(n))
	}
	synctest.Test(t, func(t *testing.T) { visit(t, c, spec.MaxIdentified, Name, spec.Caller{}, 0) })
	if len(c.clients) != spec.MaxIdentified || c.clients[address(0)] != pod {
		t.Fatal("an open connection made way")
	}
}

func TestTheOperatorFollowsExactlyTheAddressesInTheCache(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, followed := NewCache(), map[netip.Addr]bool{}
		var open []*Client
		t.Repeat(map[string]func(*rapid.T){
			"open": func(t *rapid.T) { open = append(open, c.Open(address(rapid.IntRange(0, 3).Draw(t, "n")))) },
			"close": func(*rapid.T) {
				if len(open) > 0 {
					open[0].Close()
					open = open[1:]
				}
			},
			"evict":     func(*rapid.T) { c.evictOne() },
			"answer":    func(t *rapid.T) { say(c, rapid.IntRange(0, 3).Draw(t, "n"), checkout) },
			"ask again": func(*rapid.T) { c.AskAgain() },
			"reconnect": func(*rapid.T) { clear(followed); c.SetConnected(true) },
			"send": func(t *rapid.T) {
				forget, identify := c.Changes()
				for _, ip := range forget {
					delete(followed, ip)
				}
				for _, ip := range identify {
					followed[ip] = true
				}
				for n := range 4 {
					if followed[address(n)] != (c.clients[address(n)] != nil) {
						t.Fatalf("the operator follows %v, but the cache has %v", followed, c.clients)
					}
				}
			},
		})
	})
}

func TestAnIdleAddressIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewCache()
		c.Open(address(0))
		c.Open(address(1)).Close()
		c.Changes()
		time.Sleep(keepIdle + time.Second)
		c.Expire()
		if forget, _ := c.Changes(); !slices.Equal(forget, []netip.Addr{address(1)}) {
			t.Errorf("forgot %v", forget)
		}
	})
}
