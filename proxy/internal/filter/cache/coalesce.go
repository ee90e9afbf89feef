package cache

import (
	"errors"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// maxLeaders is how many leaders may desert a follower before it calls for itself.
const maxLeaders = 4

type coalesce struct {
	store    *Store
	keyer    Keyer
	timedOut *protocol.Message
	next     filter.Filter
}

// NewCoalesce returns the filter that makes identical requests under way together one call.
// timedOut answers a follower whose Budget runs out.
func NewCoalesce(store *Store, rules spec.Coalesce, timedOut *protocol.Message, next filter.Filter) filter.Filter {
	return &coalesce{store, Keyer{ignored: rules.IgnoreHeaders}, timedOut, next}
}

func (c *coalesce) Serve(x protocol.Exchange, rc filter.Context) filter.Result {
	r := Plain(x)
	// A batch does not ask what its sender's request does.
	if r == nil || rc.Batch != nil || oldestAccepted(r) == 0 {
		return c.next.Serve(x, rc)
	}
	key, at := flightKey{c, c.keyer.Key(rc.From, x.Info().Destination, r, r.Target)}, c.store.locate(x, r)
	half := rc.Budget / 2
	for range maxLeaders {
		boarded := uptime.Now()
		f, leads := c.store.board(key, at, boarded)
		if f == nil {
			break
		}
		if leads {
			return c.lead(f, x, rc)
		}
		err := x.Wait(f.landed, rc.Budget)
		f.followers.Add(-1)
		if errors.Is(err, protocol.ErrCallerLeft) {
			return filter.Result{Verdict: filter.Ignored, Err: err}
		}
		if err == nil && f.landing.response != nil && c.keyer.Variant(r, f.landing.response) == f.landing.variant {
			return filter.Result{Verdict: filter.Success, Response: f.landing.response}
		}
		if rc.Budget = filter.Spend(rc.Budget, uptime.Now()-boarded); err != nil || rc.Budget == 0 {
			return filter.Result{Verdict: filter.Ignored, Err: protocol.ErrPending, Refusal: protocol.Refusal{Message: c.timedOut}}
		}
		if rc.Late = rc.Budget < half; !f.landing.deserted {
			break
		}
	}
	return c.next.Serve(x, rc)
}

func (c *coalesce) lead(f *flight, x protocol.Exchange, rc filter.Context) filter.Result {
	var l landing
	defer func() {
		if f.bodyDue != nil {
			f.bodyDue.Stop()
		}
		f.land(l)
	}()
	rc.Keep, rc.Waiters = true, f
	result := c.next.Serve(x, rc)
	if result.Response != nil && result.Response.Shareable() {
		l.response, l.variant = result.Response, c.keyer.Variant(x.Request(), result.Response)
	} else {
		l.deserted = Deserted(&result)
	}
	return result
}

// Deserted reports a call that ended unanswered for a reason that is its own caller's alone.
func Deserted(result *filter.Result) bool {
	return !result.Committed && result.Response == nil &&
		(errors.Is(result.Err, protocol.ErrCallerLeft) || errors.Is(result.Err, protocol.ErrNotTaken))
}
