// Package upstream is the last stage: it makes one attempt and says what its outcome was.
//
// It carries out what earlier stages have put in the filter.Plan: where to call, how long to wait, and whether to keep a copy.
// It commits a healthy response, and returns any other uncommitted. judge.go is the one place where a status or
// a fault becomes a success, a failure or neither, so the breaker, ejection and the counts agree.
package upstream

import (
	"bytes"
	"errors"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	// audiencePoll is how often a call whose own caller has left looks whether anyone still waits for it.
	audiencePoll = 50 * time.Millisecond
	// longestCollect bounds the wait for a batch's body where there is no timeout.
	longestCollect = 10 * time.Second
)

// Stage forwards calls. It holds no state.
type Stage struct {
	// Passive cuts no attempt short.
	Passive        bool
	ConnectTimeout time.Duration
	Failures       spec.Failures
	// Answers has the refusal for each error that leaves the caller with no response, and for protocol.ErrPending.
	Answers map[error]*protocol.Message
}

// Serve implements stage.Stage.
func (s *Stage) Serve(x protocol.Exchange, plan filter.Plan) filter.Result {
	attempt := protocol.Attempt{Fresh: plan.Fresh, To: plan.To, Target: plan.Batch, Outlive: plan.Audience != nil}
	if !s.Passive {
		attempt.ConnectTimeout, attempt.Timeout = s.ConnectTimeout, plan.Budget
	}
	x.Send(attempt)
	result := filter.Result{To: plan.To}
	result.Status, result.Err = await(x, &plan)
	result.Waited = x.Waited()
	if result.Err == nil {
		if result.Verdict = s.judgeStatus(result.Status); result.Verdict != filter.Success || filter.Retries(plan.Withhold, result.Status) {
			return result
		}
		plan.Progress.Streaming()
		if plan.Batch == nil {
			s.commit(x, &plan, &result)
			return result
		}
		result.Response, result.Err = collect(x, filter.Spend(plan.Budget, result.Waited))
	}
	if result.Err != nil {
		result.Verdict, result.Refusal.Message = s.judgeFault(x, result.Err), s.Answers[result.Err]
	}
	if plan.Belated && errors.Is(result.Err, protocol.ErrPending) {
		result.Verdict = filter.Ignored
	}
	return result
}

// await returns protocol.ErrPending only when the plan's budget has run out.
func await(x protocol.Exchange, plan *filter.Plan) (protocol.Status, error) {
	slowAfter, callerLeft := plan.SlowAfter, false
	for {
		limit := min(slowAfter, plan.Budget)
		if callerLeft {
			limit = min(limit, x.Waited()+audiencePoll)
		}
		head, err := x.Await(limit)
		switch {
		case err == nil:
			return head, nil
		case errors.Is(err, protocol.ErrCallerLeft) && !callerLeft && plan.Audience != nil:
			callerLeft = true
		case !errors.Is(err, protocol.ErrPending):
			return head, err
		}
		if x.Waited() >= slowAfter {
			plan.Progress.Slow()
			slowAfter = protocol.Forever
		}
		if callerLeft && !plan.Audience.Waiting() {
			return head, protocol.ErrCallerLeft
		}
		if x.Waited() >= plan.Budget {
			return head, protocol.ErrPending
		}
	}
}

func (s *Stage) commit(x protocol.Exchange, plan *filter.Plan, result *filter.Result) {
	var kept *protocol.Response
	if plan.Keep && plan.Marks == nil && protocol.MayLend() {
		if head := x.Response(); head.Shareable() && (head.Length <= protocol.MaxShared || string(x.Request().Method) == "HEAD") {
			kept = head
		}
	}
	if plan.Audience != nil {
		plan.Audience.Answered(kept != nil)
	}
	result.Committed = true
	if kept == nil {
		result.Status, result.Err = x.Relay(plan.Marks)
	} else {
		body := &protocol.Copy{Max: protocol.MaxShared}
		defer body.Release()
		result.Status, result.Err = x.Tee(body)
		if p, whole := body.Bytes(); whole && result.Err == nil {
			kept.Body, result.Response = bytes.Clone(p), kept
		}
	}
	switch {
	case result.Err == nil:
		result.Verdict = s.judgeStatus(result.Status)
	case errors.Is(result.Err, protocol.ErrCallerLeft) && !s.abandoned(x):
		// Event streams and unread bodies always end this way. Were they ignored,
		// only their failures would be counted, and a healthy target would trip.
		result.Verdict = filter.Success
	default:
		result.Verdict = s.judgeFault(x, result.Err)
	}
}

func collect(x protocol.Exchange, budget time.Duration) (*protocol.Response, error) {
	response := x.Response()
	if !response.Shareable() {
		return response, nil
	}
	body := &protocol.Copy{Max: protocol.MaxShared}
	defer body.Release()
	if err := x.Collect(body, min(budget, longestCollect)); err != nil {
		return nil, err
	}
	p, _ := body.Bytes()
	response.Body = bytes.Clone(p)
	return response, nil
}
