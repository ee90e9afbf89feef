package upstream

import (
	"errors"
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func (f *Filter) classifyStatus(status protocol.Status) filter.Verdict {
	rules := &f.Failures
	var ignored, failed bool
	if status.HasGRPC {
		ignored, failed = slices.Contains(rules.IgnoredGRPCCodes, status.GRPC), slices.Contains(rules.GRPCCodes, status.GRPC)
	} else {
		ignored, failed = spec.HasStatus(rules.IgnoredHTTPStatuses, status.HTTP), spec.HasStatus(rules.HTTPStatuses, status.HTTP)
	}
	switch {
	case ignored:
		return filter.Ignored
	case failed:
		return filter.Failure
	}
	return filter.Success
}

func (f *Filter) classifyError(err error, waited time.Duration) filter.Verdict {
	switch {
	case errors.Is(err, protocol.ErrCallerLeft) && !f.abandoned(waited),
		errors.Is(err, protocol.ErrMalformedRequest),
		errors.Is(err, protocol.ErrNotProcessed),
		errors.Is(err, protocol.ErrNoResources):
		return filter.Ignored
	}
	return filter.Failure
}

func (f *Filter) abandoned(waited time.Duration) bool {
	after := f.Failures.AbandonedAfter.Std()
	return after > 0 && waited >= after
}
