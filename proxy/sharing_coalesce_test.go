package proxy

import (
	"fmt"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestFiftyIdenticalGETsBecomeOne(t *testing.T) {
	eachSharingRig(t, []edit{coalescing()}, func(t *testing.T, r *sharingRig) {
		var calls []sharingCall
		for i := range 50 {
			calls = append(calls, r.start("/goods", "A", "1", "B", "2", "C", "3", "X-Request-Id", fmt.Sprint(i)))
		}
		r.hasFollowers(49)
		r.next().answer(200, "goods", "Etag", `"7"`)
		for _, c := range calls {
			equal(t, c.gets(200, "goods").header.Get("Etag"), `"7"`)
		}
		equal(t, r.seen.Load(), 1)
		r.misses("later", "/goods", "A", "1", "B", "2", "C", "3")
	})
}

func TestCoalescingNeverMixesUsers(t *testing.T) {
	eachSharingRig(t, []edit{coalescing("X-Language")}, func(_ *testing.T, r *sharingRig) {
		anns, bobs := r.startMany(3, "/me", "Cookie", "ann"), r.startMany(3, "/me", "Cookie", "bob")
		r.hasFollowers(4)
		for range 2 {
			held := r.next()
			held.answer(200, held.Header.Get("Cookie"))
		}
		for i := range 3 {
			anns[i].gets(200, "ann")
			bobs[i].gets(200, "bob")
		}

		leader := r.start("/", "X-Language", "en")
		held := r.next()
		same, other := r.start("/", "X-Language", "en"), r.start("/", "X-Language", "fr")
		r.hasFollowers(2)
		held.answer(200, "hello", "Vary", "X-Language")
		r.exchanges(other, 200, "salut")
		leader.gets(200, "hello")
		same.gets(200, "hello")
	})
}

func TestFollowersCallForThemselves(t *testing.T) {
	for name, spoil := range map[string]func(*heldCall){
		"a cookie":         func(c *heldCall) { c.begin(200, "", "Set-Cookie", "id=1") },
		"a failure":        func(c *heldCall) { c.begin(500, "") },
		"an endless body":  func(c *heldCall) { c.begin(200, "and so on") },
		"a cut connection": (*heldCall).cut,
	} {
		t.Run(name, func(t *testing.T) {
			eachSharingRig(t, []edit{coalescing()}, func(_ *testing.T, r *sharingRig) {
				r.start("/")
				held := r.next()
				followers := r.startMany(2, "/")
				r.hasFollowers(2)
				spoil(held)
				for _, own := range []*heldCall{r.next(), r.next()} {
					own.answer(200, "own")
				}
				for _, c := range followers {
					c.gets(200, "own")
				}
			})
		})
	}
}

func TestACoalescedCallSurvivesItsLeader(t *testing.T) {
	for _, midBody := range []bool{false, true} {
		t.Run(fmt.Sprint("mid-body ", midBody), func(t *testing.T) {
			eachSharingRig(t, []edit{coalescing()}, func(t *testing.T, r *sharingRig) {
				leader := r.start("/")
				held := r.next()
				followers := r.startMany(3, "/")
				r.hasFollowers(3)
				followers[0].leave()
				r.hasFollowers(2)
				if midBody {
					held.begin(200, "whole")
					receive(t, leader.head)
				}
				leader.leave()
				receive(t, leader.done)
				if !midBody {
					held.begin(200, "whole")
				}
				held.end()
				followers[1].gets(200, "whole")
				followers[2].gets(200, "whole")
				equal(t, r.seen.Load(), 1)
			})
		})
	}
}

func TestACoalescedCallEndsWhenAllHaveLeft(t *testing.T) {
	eachSharingRig(t, []edit{coalescing()}, func(t *testing.T, r *sharingRig) {
		calls := r.startMany(3, "/")
		held := r.next()
		r.hasFollowers(2)
		for _, c := range calls {
			c.leave()
		}
		receive(t, held.Context().Done())
		r.misses("again", "/")
	})
}

func onePermitAndAQueue(p *spec.Policy) {
	p.Bulkhead = &spec.Bulkhead{MaxConcurrent: 1, MaxQueued: 9, MaxWait: spec.Duration(time.Hour)}
}

func TestAFollowerTakesOverFromALeaderThatNeverSent(t *testing.T) {
	eachSharingRig(t, []edit{coalescing(), onePermitAndAQueue}, func(t *testing.T, r *sharingRig) {
		r.start("/busy")
		busy := r.next()
		leader := r.start("/")
		r.holds(1, "cache.(*coalesce).lead(")
		followers := r.startMany(3, "/")
		r.hasFollowers(4)
		leader.leave()
		r.hasFollowers(3)
		busy.answer(200, "")
		r.next().answer(200, "shared")
		for _, c := range followers {
			c.gets(200, "shared")
		}
		equal(t, r.seen.Load(), 2)
	})
}

func TestFollowersKeepTheirTimeout(t *testing.T) {
	brief := func(p *spec.Policy) { p.Timeout = spec.Duration(100 * time.Millisecond) }
	eachSharingRig(t, []edit{coalescing(), brief}, func(_ *testing.T, r *sharingRig) {
		for _, c := range r.startMany(5, "/") {
			c.isRefused(504, "timeout")
		}
	})
}
