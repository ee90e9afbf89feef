package proxy

import (
	"fmt"
	"io"
	"net"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter/cache"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestTheCacheNeverMixesUsers(t *testing.T) {
	eachSharingRig(t, []edit{cachesFor(time.Hour)}, func(_ *testing.T, r *sharingRig) {
		for _, header := range []string{"Authorization", "Cookie", "X-Some-Tenant"} {
			r.misses("ann's", "/me", header, "ann")
			r.misses("bob's", "/me", header, "bob")
			r.hits("ann's", "/me", header, "ann", "X-Request-Id", "1")
			r.hits("bob's", "/me", header, "bob", "X-B3-TraceId", "2")
		}
		r.misses("nobody's", "/me")
		r.misses("", "HEAD /me")
		r.hits("", "HEAD /me")
		r.hits("nobody's", "/me")
	})
}

func TestOnlyPlainCallsAndShareableResponsesAreCached(t *testing.T) {
	eachSharingRig(t, []edit{cachesFor(time.Hour)}, func(_ *testing.T, r *sharingRig) {
		for range 2 {
			r.exchanges(r.start("/"), 200, "a", "Set-Cookie", "id=1")
			r.exchanges(r.start("/"), 200, "a", "Cache-Control", "max-age=5, Private")
			r.exchanges(r.start("/"), 200, "a", "Cache-Control", "no-store")
			r.exchanges(r.start("/"), 200, "a", "Vary", "*")
			r.exchanges(r.start("/"), 201, "a")
			r.misses(strings.Repeat("a", protocol.MaxShared+1), "/")
			r.misses("a", "/", "Range", "bytes=0-")
			r.misses("a", "/", "If-None-Match", `"1"`)
			r.misses("a", "/", "Cache-Control", "no-store")
		}
		cut := r.start("/")
		held := r.next()
		held.begin(200, "half")
		receive(r.t, cut.head)
		held.cut()
		equal(r.t, receive(r.t, cut.done).err != nil, true)

		largest := strings.Repeat("a", protocol.MaxShared)
		r.misses(largest, "/")
		r.hits(largest, "/")
		r.misses("fresh", "/", "Cache-Control", "no-cache")
		r.hits("fresh", "/")
	})
}

func TestVaryOverrulesIgnoreHeaders(t *testing.T) {
	eachSharingRig(t, []edit{cachesFor(time.Hour, "accept-language")}, func(_ *testing.T, r *sharingRig) {
		r.misses("any", "/logo", "Accept-Language", "en")
		r.hits("any", "/logo", "Accept-Language", "fr")
		r.exchanges(r.start("/", "Accept-Language", "en"), 200, "hello", "Vary", "Origin, Accept-Language")
		r.exchanges(r.start("/", "Accept-Language", "fr"), 200, "salut", "Vary", "Origin, Accept-Language")
		r.hits("hello", "/", "Accept-Language", "en")
		r.hits("salut", "/", "Accept-Language", "fr")
		r.misses("none", "/")
	})
}

func TestAWithdrawalRemovesOnlyItsOwnVariant(t *testing.T) {
	eachSharingRig(t, []edit{cachesFor(time.Hour, "Accept-Language")}, func(_ *testing.T, r *sharingRig) {
		fill := func(language string) {
			r.exchanges(r.start("/", "Accept-Language", language), 200, language, "Vary", "Accept-Language")
		}
		fill("en")
		fill("fr") // The latest variant is kept under two keys.
		r.exchanges(r.start("/", "Accept-Language", "fr", "Cache-Control", "no-cache"), 410, "gone")
		fill("de")
		r.hits("en", "/", "Accept-Language", "en")
		r.misses("anew", "/", "Accept-Language", "fr")
	})
}

func TestACacheEditTakesEffectAtOnce(t *testing.T) {
	eachSharingRig(t, []edit{cachesFor(time.Hour, "X-User")}, func(_ *testing.T, r *sharingRig) {
		r.misses("ann's", "/", "X-User", "ann")
		r.apply(cachesFor(time.Hour, "X-User"), opensAfter(7))
		r.hits("ann's", "/")
		r.apply(cachesFor(time.Hour))
		r.misses("nobody's", "/")
		filled := time.Now()
		r.apply(cachesFor(time.Millisecond))
		eventually(r.t, "the new ttl", func() bool { return time.Since(filled) > time.Millisecond })
		r.misses("newer", "/")
	})
}

func TestTheRequestCacheBelongsToOneTrace(t *testing.T) {
	byTrace := func(p *spec.Policy) { p.Cache.ByTrace = true }
	parent := func(trace, span int) string { return fmt.Sprintf("00-%032x-%016x-01", trace, span) }
	eachSharingRig(t, []edit{cachesFor(time.Hour), byTrace}, func(_ *testing.T, r *sharingRig) {
		r.misses("one", "/", "traceparent", parent(1, 1))
		r.misses("two", "/", "traceparent", parent(2, 1))
		r.misses("three", "/", "X-Request-Id", "3")
		r.hits("one", "/", "traceparent", parent(1, 2), "X-Request-Id", "3")
		r.hits("three", "/", "X-Request-Id", "3")
		for range 2 {
			r.misses("untraced", "/")
			r.misses("untraced", "/", "traceparent", parent(0, 1))
		}
	})
}

func TestAWriteEvictsItsPath(t *testing.T) {
	eachSharingRig(t, []edit{cachesFor(time.Hour), writesOnTheirOwnRoute}, func(t *testing.T, r *sharingRig) {
		r.misses("other", "/users/2")
		r.misses("old", "/users/1?full=1", "Cookie", "ann")
		r.exchanges(r.start("PUT /users/1"), 409, "")
		r.exchanges(r.start("PUT /users/1"), 503, "")
		r.hits("old", "/users/1?full=1", "Cookie", "ann")

		// The writer acts on the head of its answer, while the rest is still to come.
		write := r.start("PUT /users/./%31?why=x", "Cookie", "bob")
		writing := r.next()
		writing.begin(200, "saving")
		receive(t, write.head)
		r.misses("midway", "/users/1?full=1", "Cookie", "ann")
		writing.end()
		write.gets(200, "saving")
		r.misses("new", "/users/1?full=1", "Cookie", "ann")

		unknown := r.start("POST /users/1")
		r.next().cut()
		receive(t, unknown.done)
		r.misses("newest", "/users/1?full=1", "Cookie", "ann")
		r.hits("other", "/users/2")
	})
}

func TestAWriteEvictsWhileThePolicyIsSuspended(t *testing.T) {
	bypass, observe := func(p *spec.Policy) { p.Override = &spec.Override{State: spec.Bypass} }, func(p *spec.Policy) { p.Observe = true }
	eachSharingRig(t, []edit{cachesFor(time.Hour)}, func(_ *testing.T, r *sharingRig) {
		r.misses("first", "/")
		for _, suspend := range []edit{bypass, observe} {
			r.apply(cachesFor(time.Hour), suspend)
			r.misses("", "PUT /")
			r.apply(cachesFor(time.Hour))
			r.misses("written", "/")
		}
	})
}

func TestAWriteOutdatesReadsUnderWay(t *testing.T) {
	for name, rules := range map[string][]edit{
		"cache":    {cachesFor(time.Hour), writesOnTheirOwnRoute},
		"coalesce": {coalescing(), writesOnTheirOwnRoute},
		"both":     {cachesFor(time.Hour), coalescing(), writesOnTheirOwnRoute},
	} {
		t.Run(name, func(t *testing.T) {
			eachSharingRig(t, rules, func(_ *testing.T, r *sharingRig) {
				early := r.start("/stock")
				slow := r.next()
				r.misses("", "PUT /stock")
				r.exchanges(r.start("/stock"), 200, "new", "Cache-Control", "no-store")
				slow.answer(200, "old")
				early.gets(200, "old")
				r.misses("new", "/stock")
			})
		})
	}
}

func TestStaleAnswersOnlyItsOwnUser(t *testing.T) {
	eachSharingRig(t, []edit{keepingStale}, func(t *testing.T, r *sharingRig) {
		failing := func(user string) sharingCall {
			c := r.start("/me", "Authorization", user)
			r.next().answer(500, "down")
			return c
		}
		r.misses("ann's first", "/me", "Authorization", "ann")
		r.misses("ann's", "/me", "Authorization", "ann")
		r.misses("bob's", "/me", "Authorization", "bob")
		equal(t, failing("ann").gets(200, "ann's").header.Get("Fusebox-Fallback"), "stale")
		failing("bob").gets(200, "bob's")
		failing("eve").gets(500, "down")

		r.exchanges(r.start("/me", "Authorization", "bob"), 403, "no longer")
		failing("bob").gets(500, "down")
		failing("ann").gets(200, "ann's")
		r.misses("", "DELETE /me")
		failing("ann").gets(500, "down")
	})
}

func TestMemoryIsFlatUnderDistinctRequests(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	body := strings.Repeat("x", 64<<10)
	eachSharingRig(t, []edit{cachesFor(time.Hour), coalescing(), keepingStale}, func(t *testing.T, r *sharingRig) {
		before, fit := heap(), cache.MaxStored/len(body)
		for i := range 3 * fit {
			r.misses(body, fmt.Sprint("/goods?id=", i))
		}
		if grown := heap() - before; grown > cache.MaxStored+2<<20 {
			t.Errorf("the heap grew by %d bytes", grown)
		}
		// Were a body held for the cache and again for stale, this one would be gone.
		r.hits(body, fmt.Sprint("/goods?id=", 3*fit-fit*3/4))
		r.misses(body, "/goods?id=0")
	})
}

func TestACacheHitAllocatesNothing(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector empties pools at random")
	}
	const request = "GET /a/../goods?id=1 HTTP/1.1\r\nHost: payments\r\nUser-Agent: a\r\nAccept: */*\r\nCache-Control: max-age=600\r\n\r\n"
	for name, rules := range map[string][]edit{
		"cache":      {cachesFor(time.Hour)},
		"every rule": {cachesFor(time.Hour, "User-Agent"), coalescing(), keepingStale},
	} {
		t.Run(name, func(t *testing.T) {
			// The server answers once, so every later call must be a hit.
			s := startSidecar(t, listen(t).serve(func(conn *net.TCPConn) {
				_, _ = io.ReadFull(conn, make([]byte, len(request)))
				_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nVary: User-Agent\r\nContent-Length: 2\r\n\r\nok")
				_, _ = io.Copy(io.Discard, conn)
			})).apply(rules...)
			client, out, in := s.dial(), []byte(request), make([]byte, 4096)
			roundTrip := func() {
				_, err := client.Write(out)
				for n := 0; err == nil && string(in[max(0, n-3):n]) != "\nok"; {
					var read int
					read, err = client.Read(in[n:])
					n += read
				}
				must(t, err)
			}
			roundTrip()
			equal(t, testing.AllocsPerRun(500, roundTrip), 0)
			equal(t, strings.Contains(string(in), "Fusebox-Cache: hit\r\n"), true)
		})
	}
}

func TestAResponseThatACopyWouldChangeIsNotCached(t *testing.T) {
	for _, rest := range []string{"chunked\r\n\r\n1\r\na\r\n0\r\nX-Sum: 1\r\n\r\n", "gzip, chunked\r\n\r\n1\r\na\r\n0\r\n\r\n"} {
		_, client, server := connect(t, underPolicy(t, cachesFor(time.Hour)))
		for range 2 {
			client.passes(plainGET, server)
			server.passes("HTTP/1.1 200 OK\r\nTransfer-Encoding: "+rest, client)
		}
	}
}
