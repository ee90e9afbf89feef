package proxy

import (
	"context"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// sharingRig is a sidecar in front of a server that the test answers for, call by call.
type sharingRig struct {
	*sidecar
	t      *testing.T
	caller *http.Client
	calls  chan *heldCall
	seen   atomic.Int64
}

// heldCall is a request that has reached the server.
type heldCall struct {
	*http.Request
	steps chan func(http.ResponseWriter)
}

func eachSharingRig(t *testing.T, edits []edit, test func(t *testing.T, r *sharingRig)) {
	eachHTTP(t, func(t *testing.T, client func(*sidecar) *http.Client) {
		r := &sharingRig{t: t, calls: make(chan *heldCall, 256)}
		r.sidecar = startSidecar(t, httpServer(t, func(w http.ResponseWriter, request *http.Request) {
			c := &heldCall{request, make(chan func(http.ResponseWriter), 8)}
			r.seen.Add(1)
			r.calls <- c
			for {
				select {
				case step, more := <-c.steps:
					if !more {
						return
					}
					step(w)
				case <-t.Context().Done():
					return
				}
			}
		})).apply(edits...)
		r.caller = client(r.sidecar)
		test(t, r)
	})
}

func (r *sharingRig) next() *heldCall {
	r.t.Helper()
	return receive(r.t, r.calls)
}

// begin sends the head, with headers given as names and values in turn, and the start of a body.
func (c *heldCall) begin(status int, body string, headers ...string) {
	c.steps <- func(w http.ResponseWriter) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Add(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
		w.(http.Flusher).Flush()
	}
}

func (c *heldCall) end() { close(c.steps) }

func (c *heldCall) answer(status int, body string, headers ...string) {
	c.begin(status, body, headers...)
	c.end()
}

func (c *heldCall) cut() { c.steps <- func(http.ResponseWriter) { panic(http.ErrAbortHandler) } }

// sharingCall is a call under way.
type sharingCall struct {
	t     *testing.T
	head  chan struct{}
	done  chan reply
	leave context.CancelFunc
}

// start takes a target, or a method and a target, and then headers' names and values in turn.
func (r *sharingRig) start(line string, headers ...string) sharingCall {
	method, target, found := strings.Cut(line, " ")
	if !found {
		method, target = http.MethodGet, line
	}
	ctx, leave := context.WithCancel(r.t.Context())
	request, err := http.NewRequestWithContext(ctx, method, "http://payments"+target, nil)
	must(r.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	c := sharingCall{r.t, make(chan struct{}), make(chan reply, 1), leave}
	go func() {
		response, err := r.caller.Do(request)
		if err != nil {
			c.done <- reply{err: err}
			return
		}
		defer response.Body.Close()
		close(c.head)
		body, err := io.ReadAll(response.Body)
		c.done <- reply{response.StatusCode, response.Header, string(body), err}
	}()
	return c
}

func (r *sharingRig) startMany(n int, line string, headers ...string) (calls []sharingCall) {
	for range n {
		calls = append(calls, r.start(line, headers...))
	}
	return calls
}

func (c sharingCall) gets(status int, body string) reply {
	c.t.Helper()
	got := receive(c.t, c.done)
	if got.err != nil || got.status != status || got.body != body {
		c.t.Fatalf("got %d %.200q, error %v; want %d %.200q", got.status, got.body, got.err, status, body)
	}
	return got
}

func (c sharingCall) isRefused(status int, reason string) {
	c.t.Helper()
	got := receive(c.t, c.done)
	if got.err != nil || got.status != status || got.header.Get("Fusebox-Reason") != reason {
		c.t.Fatalf("got %d %v %.200q, error %v; want %d %s", got.status, got.header, got.body, got.err, status, reason)
	}
}

// misses checks that a request reaches the server, which answers it with body.
func (r *sharingRig) misses(body, line string, headers ...string) {
	r.t.Helper()
	r.exchanges(r.start(line, headers...), 200, body)
}

func (r *sharingRig) exchanges(c sharingCall, status int, body string, headers ...string) {
	r.t.Helper()
	select {
	case held := <-r.calls:
		held.answer(status, body, headers...)
	case got := <-c.done:
		r.t.Fatalf("the server was not called, and the answer was %+v", got)
	}
	equal(r.t, c.gets(status, body).header.Get("Fusebox-Cache"), "")
}

func (r *sharingRig) hits(body, line string, headers ...string) {
	r.t.Helper()
	equal(r.t, r.start(line, headers...).gets(200, body).header.Get("Fusebox-Cache"), "hit")
}

// holds waits until n calls are parked in a filter, unsent. That shows nowhere but in its stack.
func (r *sharingRig) holds(n int, function string) {
	r.t.Helper()
	stacks := make([]byte, 4<<20)
	eventually(r.t, "calls in "+function, func() bool {
		parked := 0
		for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
			if strings.Contains(stack, function) && strings.Contains(stack, ").Wait(") && !strings.Contains(stack, "filter/upstream.") {
				parked++
			}
		}
		return parked == n
	})
}

func (r *sharingRig) hasFollowers(n int) {
	r.t.Helper()
	r.holds(n, "cache.(*coalesce).Serve(")
}

func cachesFor(ttl time.Duration, ignored ...string) edit {
	return func(p *spec.Policy) { p.Cache = &spec.Cache{TTL: spec.Duration(ttl), IgnoreHeaders: ignored} }
}

func coalescing(ignored ...string) edit {
	return func(p *spec.Policy) { p.Coalesce = &spec.Coalesce{IgnoreHeaders: ignored} }
}

func keepingStale(p *spec.Policy) {
	p.Fallback = &spec.Fallback{When: []spec.FallbackTrigger{spec.Refused, spec.TimedOut, spec.Failed}, Stale: &spec.Stale{MaxAge: spec.Duration(time.Hour)}}
}

func writesOnTheirOwnRoute(p *spec.Policy) {
	p.Routes = append(p.Routes, spec.Route{
		Name: "write", Matches: []spec.Match{{Methods: []string{"PUT", "POST"}}},
		Disable: []spec.RuleName{spec.NameCache, spec.NameCoalesce},
	})
}
