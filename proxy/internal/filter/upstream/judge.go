package upstream

import (
	"errors"
	"slices"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter/breaker"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func (s *Stage) judgeStatus(status protocol.Status) breaker.Outcome {
	f := &s.Failures
	var ignored, failed bool
	if status.HasGRPC {
		ignored, failed = slices.Contains(f.IgnoredGRPCCodes, status.GRPC), slices.Contains(f.GRPCCodes, status.GRPC)
	} else {
		ignored, failed = spec.HasStatus(f.IgnoredHTTPStatuses, status.HTTP), spec.HasStatus(f.HTTPStatuses, status.HTTP)
	}
	switch {
	case ignored:
		return breaker.Ignored
	case failed:
		return breaker.Failure
	}
	return breaker.Success
}

func (s *Stage) judgeFault(x protocol.Exchange, err error) breaker.Outcome {
	switch {
	case errors.Is(err, protocol.ErrCallerLeft) && !s.abandoned(x),
		errors.Is(err, protocol.ErrBrokenRequest),
		errors.Is(err, protocol.ErrNotTaken),
		errors.Is(err, protocol.ErrNoResources):
		return breaker.Ignored
	}
	return breaker.Failure
}

func (s *Stage) abandoned(x protocol.Exchange) bool {
	after := s.Failures.AbandonedAfter.Std()
	return after > 0 && x.Waited() >= after
}
