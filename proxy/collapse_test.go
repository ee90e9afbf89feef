package proxy

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// collapsingUsers has a long window, so that a batch is sent by filling up.
func collapsingUsers(maxBatch int) edit {
	return func(p *spec.Policy) {
		p.Routes = []spec.Route{{Name: "user", Matches: []spec.Match{{Path: "/users/{id}"}}, RuleSet: spec.RuleSet{Collapse: &spec.Collapse{
			Window: spec.Duration(time.Hour), MaxBatch: maxBatch, Key: spec.Key{From: spec.FromPathParam, Name: "id"},
			BatchPath: "/users?ids={{keys}}", ItemsField: "items", KeyField: "id",
		}}}}
	}
}

func briefWindow(p *spec.Policy) { p.Routes[0].Collapse.Window = spec.Duration(time.Millisecond) }

func (r *sharingRig) nextIs(target string) *heldCall {
	r.t.Helper()
	held := r.next()
	equal(r.t, held.RequestURI, target)
	return held
}

func (r *sharingRig) hasMembers(n int) {
	r.t.Helper()
	r.holds(n, "collapse.(*collapser).attend(")
}

func TestThreeGETsBecomeOneBatch(t *testing.T) {
	eachSharingRig(t, []edit{collapsingUsers(4)}, func(t *testing.T, r *sharingRig) {
		const one, two, big = `{"id": 1,  "n": 1.10}`, `{"name":"<李>","id":"2"}`, `{"id":9007199254740993}`
		ones := r.startMany(2, "/users/1")
		r.hasMembers(2)
		second, third, absent := r.start("/users/2"), r.start("/users/9007199254740993"), r.start("/users/a%2Cb%20&c")
		batch := r.nextIs("/users?ids=1,2,9007199254740993,a%2Cb%20%26c")
		equal(t, strings.Contains(batch.Header.Get("Accept-Encoding"), "gzip"), false)
		batch.answer(200, `{"items": [{"id":9007199254740992}, `+big+`, `+two+`,`+one+`]}`, "Content-Type", "application/json", "Etag", `"all"`)
		ones[0].gets(200, one)
		ones[1].gets(200, one)
		second.gets(200, two)
		header := third.gets(200, big).header
		equal(t, header.Get("Content-Type")+header.Get("Etag"), "application/json")
		absent.isRefused(404, "not-in-batch")
		equal(t, r.seen.Load(), 1)
	})
}

func TestABatchNeverMixesUsersOrQueries(t *testing.T) {
	eachSharingRig(t, []edit{collapsingUsers(2)}, func(t *testing.T, r *sharingRig) {
		calls := map[string]sharingCall{}
		item := func(id, user, view string) string { return fmt.Sprintf(`{"id":%s,"for":"%s%s"}`, id, user, view) }
		for _, id := range []string{"1", "2"} {
			calls[item(id, "ann", "")] = r.start("/users/"+id, "Authorization", "ann")
			calls[item(id, "bob", "")] = r.start("/users/"+id, "Authorization", "bob")
			calls[item(id, "bob", "full")] = r.start("/users/"+id+"?view=full", "Authorization", "bob")
		}
		for range 3 {
			batch := r.next()
			equal(t, batch.URL.Query().Get("ids"), "1,2")
			user, view := batch.Header.Get("Authorization"), batch.URL.Query().Get("view")
			batch.answer(200, `{"items":[`+item("1", user, view)+","+item("2", user, view)+"]}")
		}
		for want, c := range calls {
			c.gets(200, want)
		}
	})
}

func TestABatchGoesWhenItsWindowEnds(t *testing.T) {
	byQuery := func(p *spec.Policy) {
		p.Routes[0].Matches[0].Path, p.Routes[0].Collapse.Key.From, p.Routes[0].Collapse.ItemsField = "/user", spec.FromQuery, ""
	}
	eachSharingRig(t, []edit{collapsingUsers(100), briefWindow, byQuery, cachesFor(time.Hour)}, func(_ *testing.T, r *sharingRig) {
		c := r.start("/user?id=" + url.QueryEscape("李 四"))
		r.nextIs("/users?ids=%E6%9D%8E%20%E5%9B%9B").answer(200, `[{"id":"\u674e 四"}]`)
		c.gets(200, `{"id":"\u674e 四"}`)
		r.hits(`{"id":"\u674e 四"}`, "/user?id="+url.QueryEscape("李 四"))
		for _, alone := range []string{"/user", "/user?id=1&id=2", "/user?id=..", "/user?id=" + strings.Repeat("9", 5000)} {
			c := r.start(alone)
			r.nextIs(alone).answer(200, "own")
			c.gets(200, "own")
		}
	})
}

func TestABadBatchFailsEveryMemberCleanly(t *testing.T) {
	canned := func(p *spec.Policy) {
		p.Fallback = &spec.Fallback{When: []spec.FallbackTrigger{spec.Failed}, Response: &spec.FallbackResponse{Status: 200, ContentType: "text/plain", Body: "no {{path}}"}}
	}
	for name, c := range map[string]struct {
		spoil  func(*heldCall)
		status int
		reason string
	}{
		"a failing status": {func(c *heldCall) { c.answer(503, "busy") }, 503, "upstream-failure"},
		"a cut":            {func(c *heldCall) { c.begin(200, `{"items":[`); c.cut() }, 502, "upstream-unreachable"},
		"too large":        {func(c *heldCall) { c.answer(200, strings.Repeat(" ", protocol.MaxShared)+"{}") }, 502, "malformed-response"},
		"not JSON":         {func(c *heldCall) { c.answer(200, `{"items":[{"id":1}`) }, 502, "malformed-response"},
	} {
		t.Run(name, func(t *testing.T) {
			eachSharingRig(t, []edit{collapsingUsers(2)}, func(t *testing.T, r *sharingRig) {
				one, two := r.start("/users/1"), r.start("/users/2")
				c.spoil(r.next())
				one.isRefused(c.status, c.reason)
				two.isRefused(c.status, c.reason)

				r.apply(collapsingUsers(2), canned)
				one, two = r.start("/users/1"), r.start("/users/2")
				c.spoil(r.next())
				one.gets(200, "no /users/1")
				two.gets(200, "no /users/2")

				backup := httpServer(t, func(w http.ResponseWriter, own *http.Request) { _, _ = fmt.Fprint(w, own.RequestURI) })
				r.apply(collapsingUsers(2), canned, func(p *spec.Policy) {
					p.Fallback.Service = &spec.FallbackService{Name: "backup", Addresses: []netip.AddrPort{netip.MustParseAddrPort(backup)}, MaxConcurrent: 2}
				})
				one, two = r.start("/users/1"), r.start("/users/2")
				c.spoil(r.next())
				one.gets(200, "/users/1")
				two.gets(200, "/users/2")
			})
		})
	}
}

func TestTheBreakerCountsABatchOnceAndRefusesItWhole(t *testing.T) {
	eachSharingRig(t, []edit{collapsingUsers(2), opensAfter(2)}, func(_ *testing.T, r *sharingRig) {
		for _, reason := range []string{"upstream-failure", "upstream-failure", "circuit-open"} {
			one, two := r.start("/users/1"), r.start("/users/2")
			if reason == "upstream-failure" {
				r.next().answer(503, "")
			}
			one.isRefused(503, reason)
			two.isRefused(503, reason)
		}
	})
}

func TestMembersOfAnUnshareableBatchCallForThemselves(t *testing.T) {
	for name, spoil := range map[string]func(*heldCall){
		"a cookie":  func(c *heldCall) { c.answer(200, `{"items":[{"id":1},{"id":2}]}`, "Set-Cookie", "id=1") },
		"a bad key": func(c *heldCall) { c.answer(400, "one of those is no id") },
	} {
		t.Run(name, func(t *testing.T) {
			eachSharingRig(t, []edit{collapsingUsers(2)}, func(t *testing.T, r *sharingRig) {
				one, two := r.start("/users/1"), r.start("/users/2")
				spoil(r.nextIs("/users?ids=1,2"))
				for range 2 {
					own := r.next()
					own.answer(200, own.RequestURI)
				}
				equal(t, one.gets(200, "/users/1").header.Get("Set-Cookie"), "")
				equal(t, two.gets(200, "/users/2").header.Get("Set-Cookie"), "")
			})
		})
	}
}

// The sender is whichever member woke first, so each of the two stays in turn.
func TestMembersWhoLeaveHarmNobody(t *testing.T) {
	eachSharingRig(t, []edit{collapsingUsers(2)}, func(t *testing.T, r *sharingRig) {
		for round := range 8 {
			calls := []sharingCall{r.start("/users/0")}
			r.hasMembers(1)
			calls = append(calls, r.start("/users/1"))
			batch, stays := r.nextIs("/users?ids=0,1"), round%2
			calls[1-stays].leave()
			receive(t, calls[1-stays].done)
			batch.answer(200, `{"items":[{"id":0},{"id":1}]}`)
			calls[stays].gets(200, fmt.Sprintf(`{"id":%d}`, stays))
			r.hasMembers(0)
		}
		equal(t, r.seen.Load(), 8)

		one, two := r.start("/users/1"), r.start("/users/2")
		batch := r.next()
		one.leave()
		two.leave()
		receive(t, batch.Context().Done())
	})
}

func TestAnotherMemberSendsIfTheSenderLeavesFirst(t *testing.T) {
	eachSharingRig(t, []edit{collapsingUsers(2), onePermitAndAQueue}, func(_ *testing.T, r *sharingRig) {
		for round := range 4 {
			r.start("/busy")
			busy, stays := r.next(), round%2
			calls := []sharingCall{r.start("/users/0")}
			r.hasMembers(1)
			calls = append(calls, r.start("/users/1"))
			r.holds(1, "collapse.(*collapser).send(")
			calls[1-stays].leave()
			r.hasMembers(1)
			busy.answer(200, "")
			r.next().answer(200, `{"items":[{"id":0},{"id":1}]}`)
			calls[stays].gets(200, fmt.Sprintf(`{"id":%d}`, stays))
		}
	})
}
