package collapse

import (
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// sender is the only member of a batch, which is full at once.
type sender struct {
	protocol.Exchange
	gone error
}

func (*sender) Kind() protocol.Kind                         { return protocol.HTTP }
func (*sender) Destination() netip.AddrPort                 { return netip.AddrPort{} }
func (*sender) Retain()                                     {}
func (s *sender) Wait(<-chan struct{}, time.Duration) error { return s.gone }

func (*sender) Request() *protocol.Request {
	return &protocol.Request{Method: []byte("GET"), Target: []byte("/user?id=1")}
}

type stageFunc func(filter.Context) filter.Result

func (f stageFunc) Serve(_ protocol.Exchange, rc filter.Context) filter.Result { return f(rc) }

func TestTheSenderOfAUselessBatchCallsForItselfUnlessItHasLeft(t *testing.T) {
	rules := spec.Collapse{MaxBatch: 1, Key: spec.Key{From: spec.FromQuery, Name: "id"}, BatchPath: "/users?ids={{keys}}", KeyField: "id"}
	for _, c := range []struct {
		gone    error
		outcome filter.Verdict
		batches []string
	}{
		{nil, filter.Success, []string{"/users?ids=1", ""}},
		{protocol.ErrCallerLeft, filter.Ignored, []string{"/users?ids=1"}},
	} {
		var batches []string
		x := &sender{}
		result := New(rules, "shop/payments", nil, stageFunc(func(rc filter.Context) filter.Result {
			batches, x.gone = append(batches, string(rc.Batch)), c.gone
			return filter.Result{Verdict: filter.Success, Response: &protocol.Response{Status: 400}}
		})).Serve(x, filter.NewContext())
		if !errors.Is(result.Err, c.gone) || result.Verdict != c.outcome || !slices.Equal(batches, c.batches) {
			t.Errorf("got %+v after %q, want %+v", result, batches, c)
		}
	}
}
