package ratelimit

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// modelLimit keeps every key for ever. A permit or a token is 1000, and each millisecond earns a rate its count.
type modelLimit struct {
	spec.RateLimit
	used map[string]int
}

// keyFor returns what a tenant's calls are counted under, and its count.
func (m *modelLimit) keyFor(tenant string) (key string, count int, applies bool) {
	switch {
	case m.Key == nil:
		return "", m.Count, true
	case tenant == "vip":
		return tenant, m.Exceptions[0].Count, true
	}
	return tenant, m.Count, tenant != ""
}

type model []modelLimit

func (all model) admits(tenant string) bool {
	return !slices.ContainsFunc(all, func(m modelLimit) bool {
		key, count, applies := m.keyFor(tenant)
		return applies && m.used[key]+1000 > count*1000
	})
}

func (all model) add(tenant string, rates, permits int) {
	for _, m := range all {
		if key, _, applies := m.keyFor(tenant); applies && m.Concurrent {
			m.used[key] += permits * 1000
		} else if applies {
			m.used[key] += rates * 1000
		}
	}
}

func (all model) wait(milliseconds int) {
	for _, m := range all {
		for key, used := range m.used {
			if _, count, _ := m.keyFor(key); !m.Concurrent {
				m.used[key] = max(0, used-milliseconds*count)
			}
		}
	}
}

func drawLimits(t *rapid.T) (limits []spec.RateLimit, all model) {
	for i := range rapid.IntRange(1, 4).Draw(t, "limits") {
		l := rate(fmt.Sprint("limit-", i), rapid.IntRange(1, 8).Draw(t, "count"), time.Second)
		if rapid.Bool().Draw(t, "concurrent") {
			l = concurrent(l.Name, l.Count)
		}
		if rapid.Bool().Draw(t, "keyed") {
			l = byTenant(l, except("vip", rapid.IntRange(0, 8).Draw(t, "exception")))
		}
		limits, all = append(limits, l), append(all, modelLimit{l, map[string]int{}})
	}
	return limits, all
}

func TestSeveralLimitsAgreeWithTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			limits, all := drawLimits(t)
			r := newRig(limits...)
			var underWay []*caller
			defer func() {
				for _, c := range underWay {
					c.end()
				}
			}()
			t.Repeat(map[string]func(*rapid.T){
				"call": func(t *rapid.T) {
					name := rapid.SampledFrom([]string{"", "a", "b", "c", "vip"}).Draw(t, "tenant")
					c, want := r.start(tenant(name), lasting), all.admits(name)
					admitted := len(c.result) == 0
					if admitted {
						underWay = append(underWay, c)
						all.add(name, 1, 1)
					}
					if admitted != want {
						t.Fatalf("admitted is %v", admitted)
					}
				},
				"end": func(t *rapid.T) {
					if len(underWay) == 0 {
						t.Skip("no call is in flight")
					}
					i := rapid.IntRange(0, len(underWay)-1).Draw(t, "which")
					underWay[i].end()
					all.add(string(underWay[i].Head.Fields[0].Value), 0, -1)
					underWay = slices.Delete(underWay, i, i+1)
				},
				"wait": func(t *rapid.T) {
					milliseconds := rapid.IntRange(1, 400).Draw(t, "for")
					time.Sleep(time.Duration(milliseconds) * time.Millisecond)
					all.wait(milliseconds)
				},
				"reorder": func(t *rapid.T) {
					r = r.edit(policyOf(rapid.Permutation(limits).Draw(t, "order")...))
				},
			})
		})
	})
}
