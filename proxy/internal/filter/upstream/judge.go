package upstream

import (
	"errors"
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func (s *Filter) judgeStatus(status protocol.Status) filter.Verdict {
	f := &s.Failures
	var ignored, failed bool
	if status.HasGRPC {
		ignored, failed = slices.Contains(f.IgnoredGRPCCodes, status.GRPC), slices.Contains(f.GRPCCodes, status.GRPC)
	} else {
		ignored, failed = spec.HasStatus(f.IgnoredHTTPStatuses, status.HTTP), spec.HasStatus(f.HTTPStatuses, status.HTTP)
	}
	switch {
	case ignored:
		return filter.Ignored
	case failed:
		return filter.Failure
	}
	return filter.Success
}

func (s *Filter) judgeFault(err error, waited time.Duration) filter.Verdict {
	switch {
	case errors.Is(err, protocol.ErrCallerLeft) && !s.abandoned(waited),
		errors.Is(err, protocol.ErrBrokenRequest),
		errors.Is(err, protocol.ErrNotTaken),
		errors.Is(err, protocol.ErrNoResources):
		return filter.Ignored
	}
	return filter.Failure
}

func (s *Filter) abandoned(waited time.Duration) bool {
	after := s.Failures.AbandonedAfter.Std()
	return after > 0 && waited >= after
}
