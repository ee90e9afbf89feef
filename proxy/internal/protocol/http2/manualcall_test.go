package http2

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// manualCall is a call for which the test acts as the handler.
type manualCall struct {
	protocol.Exchange
	t *testing.T
	// finish returns from Serve.
	finish func()
}

// startManualCall opens a stream, and hands its exchange to the test.
func (r *fixture) startManualCall(id uint32, head string) *manualCall {
	r.t.Helper()
	served, done := make(chan protocol.Exchange), make(chan struct{})
	r.serveWith(func(x protocol.Exchange) {
		served <- x
		<-done
	})
	r.client.headers(id, head)
	x := &manualCall{Exchange: <-served, t: r.t, finish: sync.OnceFunc(func() { close(done) })}
	r.script.Store(nil)
	r.handlers = append(r.handlers, x.finish)
	return x
}

func (x *manualCall) expectHead(status int) {
	x.t.Helper()
	if got, err := x.Await(protocol.Forever, nil); err != nil || got.HTTP != status {
		x.t.Fatalf("Await returned %+v, %v, want %d", got, err, status)
	}
}

func (x *manualCall) expectError(want error) {
	x.t.Helper()
	_, err := x.Await(protocol.Forever, nil)
	expectError(x.t, err, want)
}

func expectError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("the error is %v, want %v", got, want)
	}
}

func expectEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.200v, want %.200v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// inBackground runs f until it blocks. Its result comes on the channel.
func inBackground(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	synctest.Wait()
	return result
}

func describeFields(fields []protocol.Field) string {
	words := make([]string, len(fields))
	for i, f := range fields {
		words[i] = fmt.Sprintf("%s=%s", f.Name, f.Value)
	}
	return strings.Join(words, " ")
}
