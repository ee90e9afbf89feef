package cache_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestOneLostCallIsOneFailureHoweverManyFollowedIt(t *testing.T) {
	const timeout = 2 * time.Second
	EachScripted(t, []PolicyEdit{Coalescing(), TimesOutAfter(timeout), OpensAfter(2)}, func(t *testing.T, r *Scripted) {
		calls := []PendingCall{r.Start("/a")}
		r.Next()
		calls = append(calls, r.StartMany(10, "/a")...)
		for _, c := range calls {
			c.IsRefused(http.StatusGatewayTimeout, "timeout")
		}
		r.Counted(Outcomes{Failures: 1, Ignored: 10})
		r.CircuitIs(spec.Closed)
	})
}

func TestFiftyIdenticalGETsBecomeOne(t *testing.T) {
	EachScripted(t, []PolicyEdit{Coalescing()}, func(t *testing.T, r *Scripted) {
		var calls []PendingCall
		for i := range 50 {
			calls = append(calls, r.Start("/goods", "A", "1", "B", "2", "C", "3", "X-Request-Id", fmt.Sprint(i)))
		}
		r.HasFollowers(49)
		r.Next().Answer(200, "goods", "Etag", `"7"`)
		for _, c := range calls {
			Equal(t, c.Gets(200, "goods").Header.Get("Etag"), `"7"`)
		}
		Equal(t, r.Seen.Load(), 1)
		r.Misses("later", "/goods", "A", "1", "B", "2", "C", "3")
	})
}

func TestCoalescingNeverMixesUsers(t *testing.T) {
	EachScripted(t, []PolicyEdit{Coalescing("X-Language")}, func(_ *testing.T, r *Scripted) {
		anns, bobs := r.StartMany(3, "/me", "Cookie", "ann"), r.StartMany(3, "/me", "Cookie", "bob")
		r.HasFollowers(4)
		for range 2 {
			held := r.Next()
			held.Answer(200, held.Header.Get("Cookie"))
		}
		for i := range 3 {
			anns[i].Gets(200, "ann")
			bobs[i].Gets(200, "bob")
		}

		leader := r.Start("/", "X-Language", "en")
		held := r.Next()
		same, other := r.Start("/", "X-Language", "en"), r.Start("/", "X-Language", "fr")
		r.HasFollowers(2)
		held.Answer(200, "hello", "Vary", "X-Language")
		r.Answers(other, 200, "salut")
		leader.Gets(200, "hello")
		same.Gets(200, "hello")
	})
}

func TestFollowersCallForThemselves(t *testing.T) {
	for name, spoil := range map[string]func(*HeldCall){
		"a cookie":         func(c *HeldCall) { c.Begin(200, "", "Set-Cookie", "id=1") },
		"a failure":        func(c *HeldCall) { c.Begin(500, "") },
		"an endless body":  func(c *HeldCall) { c.Begin(200, "and so on") },
		"a cut connection": (*HeldCall).Cut,
	} {
		t.Run(name, func(t *testing.T) {
			EachScripted(t, []PolicyEdit{Coalescing()}, func(_ *testing.T, r *Scripted) {
				r.Start("/")
				held := r.Next()
				followers := r.StartMany(2, "/")
				r.HasFollowers(2)
				spoil(held)
				for _, own := range []*HeldCall{r.Next(), r.Next()} {
					own.Answer(200, "own")
				}
				for _, c := range followers {
					c.Gets(200, "own")
				}
			})
		})
	}
}

func TestACoalescedCallSurvivesItsLeader(t *testing.T) {
	for _, midBody := range []bool{false, true} {
		t.Run(fmt.Sprint("mid-body ", midBody), func(t *testing.T) {
			EachScripted(t, []PolicyEdit{Coalescing()}, func(t *testing.T, r *Scripted) {
				leader := r.Start("/")
				held := r.Next()
				followers := r.StartMany(3, "/")
				r.HasFollowers(3)
				followers[0].Cancel()
				r.HasFollowers(2)
				if midBody {
					held.Begin(200, "whole")
					Receive(t, leader.Head)
				}
				leader.Cancel()
				Receive(t, leader.Done)
				if !midBody {
					held.Begin(200, "whole")
				}
				held.End()
				followers[1].Gets(200, "whole")
				followers[2].Gets(200, "whole")
				Equal(t, r.Seen.Load(), 1)
			})
		})
	}
}

func TestACoalescedCallEndsWhenAllHaveLeft(t *testing.T) {
	EachScripted(t, []PolicyEdit{Coalescing()}, func(t *testing.T, r *Scripted) {
		calls := r.StartMany(3, "/")
		held := r.Next()
		r.HasFollowers(2)
		for _, c := range calls {
			c.Cancel()
		}
		Receive(t, held.Context().Done())
		r.Misses("again", "/")
	})
}

func TestAFollowerTakesOverFromALeaderThatNeverSent(t *testing.T) {
	EachScripted(t, []PolicyEdit{Coalescing(), OnePermitAndAQueue}, func(t *testing.T, r *Scripted) {
		r.Start("/busy")
		busy := r.Next()
		leader := r.Start("/")
		r.WaitForParked(1, "cache.(*coalesce).lead(")
		followers := r.StartMany(3, "/")
		r.HasFollowers(4)
		leader.Cancel()
		r.HasFollowers(3)
		busy.Answer(200, "")
		r.Next().Answer(200, "shared")
		for _, c := range followers {
			c.Gets(200, "shared")
		}
		Equal(t, r.Seen.Load(), 2)
	})
}

func TestFollowersKeepTheirTimeout(t *testing.T) {
	brief := func(p *spec.Policy) { p.Timeout = spec.Duration(100 * time.Millisecond) }
	EachScripted(t, []PolicyEdit{Coalescing(), brief}, func(_ *testing.T, r *Scripted) {
		for _, c := range r.StartMany(5, "/") {
			c.IsRefused(504, "timeout")
		}
	})
}
