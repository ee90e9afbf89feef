package collapse

import (
	"bytes"
	"errors"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/cache"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

type collapser struct {
	rules    spec.Collapse
	policy   string
	timedOut *protocol.Message
	next     filter.Filter
	keyer    cache.Keyer
	lobby    lobby
}

// New returns the filter for valid rules. timedOut answers a member whose Budget runs out.
func New(rules spec.Collapse, policy string, timedOut *protocol.Message, next filter.Filter) filter.Filter {
	return &collapser{
		rules: rules, policy: policy, timedOut: timedOut, next: next,
		lobby: lobby{window: rules.Window.Std(), maxKeys: rules.MaxBatch},
	}
}

func (c *collapser) Serve(x protocol.Exchange, rc filter.Context) filter.Result {
	m := c.enrol(x, rc)
	if m == nil {
		return c.next.Serve(x, rc)
	}
	// The sender may have to call again, for its own item.
	rc.Retain = true
	a, sent, err := c.attend(m, x, rc)
	if err == nil {
		if result, settled := c.portion(a, m.key, x.Request()); settled {
			return result
		}
		if sent && errors.Is(x.Wait(nil, 0), protocol.ErrCallerLeft) {
			err = protocol.ErrCallerLeft
		}
	}
	if errors.Is(err, protocol.ErrCallerLeft) {
		return filter.Result{Verdict: filter.Ignored, Err: err}
	}
	if rc.Budget = m.budget(rc); err != nil || rc.Budget == 0 {
		return filter.Result{Verdict: filter.Ignored, Err: protocol.ErrPending, Refusal: protocol.Refusal{Message: c.timedOut}}
	}
	return c.next.Serve(x, rc)
}

// enrol returns nil for a call that must go on alone.
func (c *collapser) enrol(x protocol.Exchange, rc filter.Context) *member {
	r := cache.Plain(x)
	if r == nil || string(r.Method) != "GET" {
		return nil
	}
	key, found := rc.Match.Key(nil, c.rules.Key, r)
	// In a batchPath's path these two would name another directory.
	if !found || string(key) == "." || string(key) == ".." {
		return nil
	}
	rest := rc.Match.WithoutKey(nil, c.rules.Key, r)
	if c.rules.Key.From == spec.FromQuery {
		if _, repeated := rc.Match.Key(nil, c.rules.Key, &protocol.Request{Target: rest}); repeated {
			return nil
		}
	}
	_, query, _ := bytes.Cut(rest, []byte("?"))
	return c.lobby.join(c.keyer.Key(rc.From, x.Info().Destination, r, rest), newTarget(c.rules.BatchPath, query), string(key), uptime.Now())
}

// attend stays with the batch until it is answered, and sends it if the turn falls to this member.
func (c *collapser) attend(m *member, x protocol.Exchange, rc filter.Context) (a *answer, sent bool, err error) {
	defer m.leave()
	window := max(0, m.batch.due-uptime.Now())
	if err := x.Wait(m.batch.closed, min(window, m.budget(rc))); errors.Is(err, protocol.ErrCallerLeft) {
		return nil, false, err
	}
	for m.budget(rc) > 0 {
		t, target := m.takeTurn()
		if target != nil {
			rc.Budget = m.budget(rc)
			a, err := c.send(m, t, target, x, rc)
			return a, true, err
		}
		if err := x.Wait(t.over, m.budget(rc)); err != nil {
			return nil, false, err
		}
		if t.answer != nil {
			return t.answer, false, nil
		}
	}
	return nil, false, protocol.ErrPending
}

func (c *collapser) send(m *member, t *turn, target []byte, x protocol.Exchange, rc filter.Context) (a *answer, err error) {
	// After a panic the others call for themselves, and are not each sent the same way in turn.
	a = new(answer)
	defer func() { m.endTurn(t, a) }()
	rc.Batch, rc.Waiters, rc.Keep = target, m, false
	result := c.next.Serve(x, rc)
	switch {
	case !cache.Deserted(&result):
		return c.read(&result, m, x.Request()), nil
	case errors.Is(result.Err, protocol.ErrCallerLeft):
		return nil, result.Err
	}
	// The batch met a connection as it was closing, which says nothing of the next.
	return a, nil
}

func (m *member) budget(rc filter.Context) time.Duration {
	return filter.Spend(rc.Budget, uptime.Now()-m.joined)
}
