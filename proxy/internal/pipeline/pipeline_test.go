package pipeline_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter/breaker"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/cache"
	"github.com/fusebox-operator/fusebox/proxy/internal/pipeline"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol/protocoltest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

func TestAPanicCostsOneCallAndReturnsItsProbe(t *testing.T) {
	policy := spectest.Smallest()
	policy.Breaker.MinimumCalls = 1
	var log bytes.Buffer
	effective := func(openFor time.Duration) *pipeline.EffectivePolicy {
		policy.Breaker.OpenFor, policy.Breaker.MaxOpenFor = spec.Duration(openFor), spec.Duration(openFor)
		return pipeline.NewEffectivePolicy(&policy, time.Now(), nil, pipeline.Common{Store: cache.NewStore(), Log: slog.New(slog.NewTextHandler(&log, nil))})
	}
	breakers := breaker.NewPolicyBreakers(policy.Name, func(breaker.Change) {})
	first, service := effective(time.Hour), pipeline.NewServiceState(policy.Name, "", breakers)
	service.Use(first)
	target := pipeline.NewTarget(spec.CircuitID{}, first, breakers, service)
	defer target.Retire()
	state := func() spec.State {
		sums := pipeline.Sums{}
		target.AddTo(sums)
		return sums[pipeline.SumID{Policy: policy.Name, Route: spec.DefaultRoute}].State
	}

	target.Handler().Serve(protocoltest.Answered(500, 0))
	target.Use(effective(1))
	target.Use(effective(time.Hour))
	target.Handler().Serve(&protocoltest.Exchange{OnSend: func(protocol.Attempt) { panic("a bug") }})
	if state() != spec.HalfOpen || !strings.Contains(log.String(), "a bug") {
		t.Fatalf("after the panic it is %s, and the log holds %q", state(), &log)
	}
	if target.Handler().Serve(protocoltest.Answered(200, 0)); state() != spec.Closed {
		t.Fatalf("after a healthy probe it is %s", state())
	}
}

func TestACallThatCrossesAnEditIsJudgedByTheNewRulesUnlessTheTargetHasGone(t *testing.T) {
	effective := func(minimumCalls int) *pipeline.EffectivePolicy {
		policy := spectest.Smallest()
		policy.Breaker.MinimumCalls = minimumCalls
		return pipeline.NewEffectivePolicy(&policy, time.Now(), nil, pipeline.Common{Store: cache.NewStore(), Log: slog.New(slog.DiscardHandler)})
	}
	breakers := breaker.NewPolicyBreakers("shop/payments", func(breaker.Change) {})
	first, service := effective(20), pipeline.NewServiceState("shop/payments", "", breakers)
	service.Use(first)
	target := pipeline.NewTarget(spec.CircuitID{}, first, breakers, service)

	outdated := target.Handler()
	target.Use(effective(1))
	if outdated.Serve(protocoltest.Answered(500, 0)); target.Closed() {
		t.Error("the failure did not meet the new rule")
	}
	target.Use(first)
	if target.Retire(); target.ServeFrom(protocoltest.Answered(200, 0), nil) {
		t.Error("a retired target judged a call, which its successor then never sees")
	}
}
