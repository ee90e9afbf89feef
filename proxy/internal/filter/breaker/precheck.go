package breaker

import (
	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Look refuses early what Stage would refuse, so that calls to an open circuit spend nothing of a rate limit.
// It reserves nothing, so a call that a limit then refuses was never a probe. Stage must follow it.
type Look struct {
	Family *Family
	Rules  *spec.Breaker
	Next   filter.Stage
}

// Serve implements filter.Stage.
func (l *Look) Serve(x protocol.Exchange, plan filter.Plan) filter.Result {
	if l.Family.notClosed.Load() != 0 {
		if refusal := l.look(x, &plan); refusal.Message != nil {
			return filter.Result{Refusal: refusal}
		}
	}
	return l.Next.Serve(x, plan)
}

func (l *Look) look(x protocol.Exchange, plan *filter.Plan) protocol.Refusal {
	c := l.Family.keyless
	if key := l.Rules.Key; key != nil {
		a := admissions.Get().(*admission)
		defer admissions.Put(a)
		if value, found := plan.Key(a.scratch[:0], *key, x); found {
			if c = l.Family.keys.find(spec.HashKey(value)); c == nil {
				return protocol.Refusal{}
			}
			defer c.users.Add(-1)
		}
	}
	if c.closedIn.Load() != 0 {
		return protocol.Refusal{}
	}
	now := c.lock()
	defer c.unlock(now)
	if !c.breaker.Refuses(now) {
		return protocol.Refusal{}
	}
	return c.refuse(now)
}
