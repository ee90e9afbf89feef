package sidecartest

import (
	"context"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// Scripted is a sidecar in front of a backend that the test answers for, call by call.
type Scripted struct {
	*Sidecar
	T          *testing.T
	HTTPClient *http.Client
	calls      chan *HeldCall
	Seen       atomic.Int64
}

// HeldCall is a request that has reached the server.
type HeldCall struct {
	*http.Request
	steps chan func(http.ResponseWriter)
}

func EachScripted(t *testing.T, edits []PolicyEdit, test func(t *testing.T, r *Scripted)) {
	EachHTTP(t, func(t *testing.T, client func(*Sidecar) *http.Client) {
		r := &Scripted{T: t, calls: make(chan *HeldCall, 256)}
		r.Sidecar = StartSidecar(t, HTTPServer(t, func(w http.ResponseWriter, request *http.Request) {
			c := &HeldCall{request, make(chan func(http.ResponseWriter), 8)}
			r.Seen.Add(1)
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
		})).Apply(edits...)
		r.HTTPClient = client(r.Sidecar)
		test(t, r)
	})
}

func (r *Scripted) Next() *HeldCall {
	r.T.Helper()
	return Receive(r.T, r.calls)
}

// Begin sends the head, with headers given as names and values in turn, and the start of a body.
func (c *HeldCall) Begin(status int, body string, headers ...string) {
	c.steps <- func(w http.ResponseWriter) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Add(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
		w.(http.Flusher).Flush()
	}
}

func (c *HeldCall) End() { close(c.steps) }

func (c *HeldCall) Answer(status int, body string, headers ...string) {
	c.Begin(status, body, headers...)
	c.End()
}

func (c *HeldCall) Cut() { c.steps <- func(http.ResponseWriter) { panic(http.ErrAbortHandler) } }

// PendingCall is a call in flight, as its client sees it.
type PendingCall struct {
	t      *testing.T
	Head   chan struct{}
	Done   chan Reply
	Cancel context.CancelFunc
}

// Start takes a target, or a method and a target, and then headers' names and values in turn.
func (r *Scripted) Start(line string, headers ...string) PendingCall {
	method, target, found := strings.Cut(line, " ")
	if !found {
		method, target = http.MethodGet, line
	}
	ctx, leave := context.WithCancel(r.T.Context())
	request, err := http.NewRequestWithContext(ctx, method, "http://payments"+target, nil)
	Must(r.T, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	c := PendingCall{r.T, make(chan struct{}), make(chan Reply, 1), leave}
	go func() {
		response, err := r.HTTPClient.Do(request)
		if err != nil {
			c.Done <- Reply{Err: err}
			return
		}
		defer response.Body.Close()
		close(c.Head)
		body, err := io.ReadAll(response.Body)
		c.Done <- Reply{response.StatusCode, response.Header, string(body), err}
	}()
	return c
}

func (r *Scripted) StartMany(n int, line string, headers ...string) (calls []PendingCall) {
	for range n {
		calls = append(calls, r.Start(line, headers...))
	}
	return calls
}

func (c PendingCall) Gets(status int, body string) Reply {
	c.t.Helper()
	got := Receive(c.t, c.Done)
	if got.Err != nil || got.Status != status || got.Body != body {
		c.t.Fatalf("got %d %.200q, error %v; want %d %.200q", got.Status, got.Body, got.Err, status, body)
	}
	return got
}

func (c PendingCall) IsRefused(status int, reason string) {
	c.t.Helper()
	got := Receive(c.t, c.Done)
	if got.Err != nil || got.Status != status || got.Header.Get("Fusebox-Reason") != reason {
		c.t.Fatalf("got %d %v %.200q, error %v; want %d %s", got.Status, got.Header, got.Body, got.Err, status, reason)
	}
}

// Misses checks that a request reaches the server, which answers it with body.
func (r *Scripted) Misses(body, line string, headers ...string) {
	r.T.Helper()
	r.Answers(r.Start(line, headers...), 200, body)
}

func (r *Scripted) Answers(c PendingCall, status int, body string, headers ...string) {
	r.T.Helper()
	select {
	case held := <-r.calls:
		held.Answer(status, body, headers...)
	case got := <-c.Done:
		r.T.Fatalf("the server was not called, and the answer was %+v", got)
	case <-time.After(WaitLimit):
		r.T.Fatal("timed out waiting for the call to reach the server")
	}
	Equal(r.T, c.Gets(status, body).Header.Get("Fusebox-Cache"), "")
}

func (r *Scripted) Hits(body, line string, headers ...string) {
	r.T.Helper()
	Equal(r.T, r.Start(line, headers...).Gets(200, body).Header.Get("Fusebox-Cache"), "hit")
}

// WaitForParked waits until n calls are blocked in a filter, not yet sent. Only their stacks show that.
func (r *Scripted) WaitForParked(n int, function string) {
	r.T.Helper()
	stacks := make([]byte, 4<<20)
	Eventually(r.T, "calls in "+function, func() bool {
		parked := 0
		for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
			if strings.Contains(stack, function) && strings.Contains(stack, ").Wait(") && !strings.Contains(stack, "filter/upstream.") {
				parked++
			}
		}
		return parked == n
	})
}

func (r *Scripted) HasFollowers(n int) {
	r.T.Helper()
	r.WaitForParked(n, "cache.(*coalesce).Serve(")
}
