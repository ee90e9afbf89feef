package compile

import (
	"time"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func (c *compiler) bulkhead(in *v1alpha1.Bulkhead) *spec.Bulkhead {
	if in == nil {
		return nil
	}
	out := &spec.Bulkhead{
		MaxConcurrent: int(in.MaxConcurrent),
		MaxQueued:     number(in.MaxQueued, 0),
		MaxWait:       c.duration("bulkhead.maxWait", in.MaxWait, time.Second),
	}
	if in.Adaptive != nil {
		out.Adaptive = &spec.Adaptive{MinConcurrent: number(in.Adaptive.MinConcurrent, min(4, out.MaxConcurrent))}
	}
	return out
}

func (c *compiler) retry(in *v1alpha1.Retry) *spec.Retry {
	if in == nil {
		return nil
	}
	out := &spec.Retry{
		MaxAttempts:   number(in.MaxAttempts, 2),
		PerTryTimeout: c.duration("retry.perTryTimeout", in.PerTryTimeout, 0),
		Backoff:       c.duration("retry.backoff", in.Backoff, 25*time.Millisecond),
		BudgetPercent: number(in.BudgetPercent, 20),
		HTTPStatuses:  c.statuses("retry.httpStatuses", in.HTTPStatuses),
		GRPCCodes:     c.codes("retry.grpcCodes", in.GRPCCodes),
	}
	if in.HTTPStatuses == nil {
		out.HTTPStatuses = []spec.StatusRange{{From: 502, To: 504}}
	}
	if in.GRPCCodes == nil {
		out.GRPCCodes = []spec.GRPCCode{spec.GRPCUnavailable}
	}
	return out
}

func (c *compiler) ejection(in *v1alpha1.Ejection) *spec.Ejection {
	if in == nil {
		return nil
	}
	out := &spec.Ejection{
		ConsecutiveFailures: number(in.ConsecutiveFailures, 5),
		FailurePercent:      number(in.FailurePercent, 50),
		MinimumCalls:        number(in.MinimumCalls, 10),
		EjectFor:            c.duration("ejection.ejectFor", in.EjectFor, 10*time.Second),
		MaxPercent:          number(in.MaxPercent, 50),
	}
	out.MaxEjectFor = c.duration("ejection.maxEjectFor", in.MaxEjectFor, max(5*time.Minute, out.EjectFor.Std()))
	return out
}
