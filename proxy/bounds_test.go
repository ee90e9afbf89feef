package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestCallersWhoDoNotReadCannotPinTheCache(t *testing.T) {
	body := strings.Repeat("x", protocol.MaxShared)
	s := startSidecar(t, httpServer(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })).apply(cachesFor(time.Hour))
	const request = "GET / HTTP/1.1\r\nHost: payments\r\n\r\n"
	hit := func() bool {
		return gets(t, s.h2cClient(), "http://payments/", 200).header.Get("Fusebox-Cache") == "hit"
	}
	for name, stall := range map[string]func() (resume func()){
		"HTTP/1": func() func() {
			client := s.dial()
			client.send(strings.Repeat(request, 16)) // More than the sockets hold.
			return client.reset
		},
		"h2c": func() func() {
			client := s.h2cClient()
			client.Transport.(*http.Transport).HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 1}
			ctx, leave := context.WithCancel(t.Context())
			r, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://payments/", nil)
			response, err := client.Do(r)
			must(t, err)
			return func() {
				leave()
				_ = response.Body.Close()
			}
		},
	} {
		eventually(t, "a hit before "+name, hit)
		var stalled []func()
		for range 2 * protocol.MaxLent / protocol.MaxShared {
			stalled = append(stalled, stall())
		}
		eventually(t, "a miss while "+name+" stalls", func() bool { return !hit() })
		for _, resume := range stalled {
			resume()
		}
	}
	eventually(t, "a hit afterwards", hit)
}

func TestQueuedUploadsHoldBoundedMemoryAndLongHeadsStillPass(t *testing.T) {
	const queued, size = 1000, 60_000
	release := make(chan struct{})
	s := startSidecar(t, httpServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			<-release
		}
		n, _ := io.Copy(io.Discard, r.Body)
		w.Header().Set("X-Read", fmt.Sprint(n, " ", r.Header.Get("X")))
	})).apply(func(p *spec.Policy) {
		p.Routes = []spec.Route{{Name: "put", Matches: []spec.Match{{Methods: []string{"PUT"}}}, RuleSet: spec.RuleSet{
			Bulkhead: &spec.Bulkhead{MaxConcurrent: 1, MaxQueued: queued, MaxWait: spec.Duration(time.Hour)},
		}}}
	})
	request := fmt.Sprintf("PUT / HTTP/1.1\r\nHost: payments\r\nContent-Length: %d\r\n\r\n%s", size, strings.Repeat("x", size))
	answer := func(client peer) string {
		response, err := http.ReadResponse(bufio.NewReader(client), nil)
		must(t, err)
		must(t, response.Body.Close())
		return response.Header.Get("X-Read")
	}
	before, clients := liveHeap(), []peer{}
	for range queued {
		clients = append(clients, s.dial())
		clients[len(clients)-1].send(request)
	}
	eventually(t, "the queue to fill", func() bool { return s.table.Bulkheads()[0].Queued == queued-1 })
	grown := liveHeap() - before

	long, client := strings.Repeat("y", 20_000), s.dial()
	client.send("GET / HTTP/1.1\r\nHost: payments\r\nX: " + long + "\r\n\r\n")
	equal(t, answer(client) == "0 "+long, true)
	close(release)
	for _, client := range clients {
		equal(t, answer(client), fmt.Sprint(size))
	}
	// The test's own server holds about 12 MiB of this.
	if grown > 48<<20 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
}

func TestACallWhoseCallerLeftEndsAtItsTimeout(t *testing.T) {
	s, client, server := connect(t, underPolicy(t, timesOutAfter(time.Second)))
	client.passes(plainGET, server)
	must(t, client.Close())
	s.quiesces()
}

func TestAWriteWhileTheCacheWasOffIsNotForgotten(t *testing.T) {
	eachSharingRig(t, []edit{cachesFor(time.Hour)}, func(_ *testing.T, r *sharingRig) {
		r.misses("old", "/a")
		r.apply(cachesFor(time.Minute))
		r.hits("old", "/a")
		r.apply()
		r.misses("", "PUT /a")
		r.apply(cachesFor(time.Hour))
		r.misses("new", "/a")
	})
}

func TestOneLostCallIsOneFailureHoweverManyFollowedIt(t *testing.T) {
	const timeout = 2 * time.Second
	eachSharingRig(t, []edit{coalescing(), timesOutAfter(timeout), opensAfter(2)}, func(t *testing.T, r *sharingRig) {
		calls := []sharingCall{r.start("/a")}
		r.next()
		calls = append(calls, r.startMany(10, "/a")...)
		for _, c := range calls {
			c.isRefused(http.StatusGatewayTimeout, "timeout")
		}
		r.counted(outcomes{failures: 1, ignored: 10})
		r.is(spec.Closed)
	})
}
