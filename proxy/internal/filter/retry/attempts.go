package retry

import (
	"errors"
	"sync"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// errGivenUp ends an attempt at perTryTimeout. A retry always follows, so no earlier filter sees it.
var errGivenUp = errors.New("the upstream did not answer within perTryTimeout")

// attempts is one call's way through its attempts. Under perTryTimeout it stands in for the Exchange,
// and it is pooled because that would otherwise allocate.
type attempts struct {
	protocol.Exchange
	stage *Filter
	// plan is for the next attempt.
	plan       filter.Context
	idempotent bool
	// timed holds until the attempt's perTryTimeout has passed.
	timed bool
}

var spare = sync.Pool{New: func() any { return new(attempts) }}

func begin(s *Filter, x protocol.Exchange, rc filter.Context) *attempts {
	a := spare.Get().(*attempts)
	a.Exchange, a.stage, a.plan = x, s, rc
	a.idempotent = x.Info().Kind == protocol.HTTP && x.Request().Idempotent(s.Idempotent)
	return a
}

func (a *attempts) end() {
	*a = attempts{}
	spare.Put(a)
}

func (a *attempts) try(last bool) filter.Result {
	s, x, rc := a.stage, a.Exchange, a.plan
	if a.idempotent && !last {
		rc.Withhold = s.Rules
	}
	perTry := s.Rules.PerTryTimeout.Std()
	if a.timed = perTry > 0 && perTry < rc.Budget && !last && !s.Streaming; a.timed {
		x = a
	}
	return s.Next.Serve(x, rc)
}

// Await gives an attempt up at perTryTimeout only if a retry can take its place there and then.
// Otherwise the attempt is the call's only hope, and goes on.
func (a *attempts) Await(limit time.Duration, watcher protocol.UploadWatcher) (protocol.Outcome, error) {
	if perTry := a.stage.Rules.PerTryTimeout.Std(); a.timed && perTry < limit {
		outcome, err := a.Exchange.Await(perTry, watcher)
		if !errors.Is(err, protocol.ErrPending) {
			return outcome, err
		}
		a.timed = false
		if outcome.Waited < a.plan.Budget && a.allowed() && a.afforded() {
			return outcome, errGivenUp
		}
	}
	return a.Exchange.Await(limit, watcher)
}

func (a *attempts) allowed() bool {
	replay := a.Suspend()
	return replay.Replayable && (a.idempotent || replay.Untouched) && !a.plan.Progress.Tripped()
}

func (a *attempts) afforded() bool {
	return a.stage.Budget.withdraw(uptime.Now(), a.stage.Rules.BudgetPercent)
}

// prepare readies the plan for a retry, and reports whether there is to be one.
// If not, the attempt's response is still there for the caller.
func (a *attempts) prepare(result *filter.Result, number int) bool {
	givenUp := errors.Is(result.Err, errGivenUp)
	if !givenUp && !curable(a.stage.Rules, result) {
		return false
	}
	waited := result.Waited
	a.plan.Budget = filter.Spend(a.plan.Budget, waited)
	if a.plan.SlowAfter = filter.Spend(a.plan.SlowAfter, waited); a.plan.SlowAfter == 0 {
		a.plan.Progress.Slow()
		a.plan.SlowAfter = protocol.Forever // The next endpoint is not to blame.
	}
	// A kept connection leads to the same pod, unless ejection is choosing. After one that was stale, others may be.
	a.plan.Fresh = a.plan.Fresh || !result.To.IsValid() || errors.Is(result.Err, protocol.ErrNotTaken)
	a.plan.Avoid = result.To
	return givenUp || a.pause(result, backoff(a.stage.Rules.Backoff.Std(), number))
}

func (a *attempts) pause(result *filter.Result, pause time.Duration) bool {
	if pause >= a.plan.Budget || !a.allowed() || !a.afforded() {
		return false
	}
	began := uptime.Now()
	if err := a.Wait(nil, pause); errors.Is(err, protocol.ErrCallerLeft) {
		result.Err = err
		return false
	}
	a.plan.Budget = filter.Spend(a.plan.Budget, uptime.Now()-began)
	// Meanwhile the circuit may have opened, or the upload outgrown its copy.
	return a.plan.Budget > 0 && a.allowed()
}
