package hystrix

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

var now = time.UnixMilli(1_800_000_000_000)

func encoded(t *testing.T, event Event) (fields map[string]json.RawMessage) {
	t.Helper()
	var line bytes.Buffer
	if err := event.encode(json.NewEncoder(&line), now); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(line.Bytes(), &fields); err != nil {
		t.Fatal(err)
	}
	return fields
}

// holds takes pairs such as `requestCount=3`.
func holds(t *testing.T, event Event, pairs string) {
	t.Helper()
	fields := encoded(t, event)
	for pair := range strings.FieldsSeq(pairs) {
		if name, want, _ := strings.Cut(pair, "="); string(fields[name]) != want {
			t.Errorf("%s is %s, want %s", name, fields[name], want)
		}
	}
}

func TestEventsHaveEveryFieldThatHystrixSends(t *testing.T) {
	const (
		text, integer, boolean = `".+"`, `\d+`, `true|false`
		spread                 = `{"0":\d+,"25":\d+,"50":\d+,"75":\d+,"90":\d+,"95":\d+,"99":\d+,"99\.5":\d+,"100":\d+}`
	)
	policy := spectest.Smallest()
	for _, c := range []struct {
		event Event
		// In the names, R stands for rollingCount and P for propertyValue_.
		forms map[string]string
	}{
		{Circuit{Policy: &policy, Target: "example.com", Route: spec.DefaultRoute}, map[string]string{
			text: "type name group threadPool P.executionIsolationStrategy",
			integer: `currentTime reportingHosts errorPercentage errorCount requestCount R.BadRequests R.CollapsedRequests R.Emit
				R.ExceptionsThrown R.Failure R.FallbackEmit R.FallbackFailure R.FallbackMissing R.FallbackRejection R.FallbackSuccess
				R.ResponsesFromCache R.SemaphoreRejected R.ShortCircuited R.Success R.ThreadPoolRejected R.Timeout
				currentConcurrentExecutionCount rollingMaxConcurrentExecutionCount latencyExecute_mean latencyTotal_mean
				P.circuitBreakerRequestVolumeThreshold P.circuitBreakerSleepWindowInMilliseconds P.circuitBreakerErrorThresholdPercentage
				P.executionIsolationThreadTimeoutInMilliseconds P.executionTimeoutInMilliseconds P.executionIsolationSemaphoreMaxConcurrentRequests
				P.fallbackIsolationSemaphoreMaxConcurrentRequests P.metricsRollingStatisticalWindowInMilliseconds`,
			boolean: `isCircuitBreakerOpen P.circuitBreakerForceOpen P.circuitBreakerForceClosed P.circuitBreakerEnabled
				P.executionIsolationThreadInterruptOnTimeout P.requestCacheEnabled P.requestLogEnabled`,
			spread: "latencyExecute latencyTotal",
			"null": "P.executionIsolationThreadPoolKeyOverride",
		}},
		{Bulkhead{Policy: &policy, Target: "example.com", Route: spec.DefaultRoute}, map[string]string{
			text: "type name",
			integer: `currentTime reportingHosts currentActiveCount currentCompletedTaskCount currentCorePoolSize currentLargestPoolSize
				currentMaximumPoolSize currentPoolSize currentQueueSize currentTaskCount R.ThreadsExecuted rollingMaxActiveThreads
				R.CommandRejections P.queueSizeRejectionThreshold P.metricsRollingStatisticalWindowInMilliseconds`,
		}},
	} {
		fields := encoded(t, c.event)
		for form, names := range c.forms {
			for name := range strings.FieldsSeq(strings.NewReplacer("R.", "rollingCount", "P.", "propertyValue_").Replace(names)) {
				if !regexp.MustCompile("^(" + form + ")$").Match(fields[name]) {
					t.Errorf("%T: %s is %q, want %s", c.event, name, fields[name], form)
				}
				delete(fields, name)
			}
		}
		if len(fields) > 0 {
			t.Errorf("%T has fields that Hystrix has not: %s", c.event, fields)
		}
	}
}

func TestEachEndingHasItsPlace(t *testing.T) {
	policy := spectest.Smallest()
	circuit := Circuit{Policy: &policy, Target: policy.Name, Route: spec.DefaultRoute, Outcomes: spec.ByOutcome{
		spec.OutcomeSuccess: 300, spec.OutcomeFailure: 60, spec.OutcomeTimeout: 33, spec.OutcomeCircuitOpen: 1000,
		spec.OutcomeBulkheadFull: 1, spec.OutcomeRateLimited: 2, spec.OutcomeOverloaded: 4,
		spec.OutcomeIgnored: 8, spec.OutcomeDenied: 16, spec.OutcomeShared: 5,
	}}
	holds(t, circuit, `name="shop/payments:default" currentTime=1800000000000 requestCount=400 errorCount=100 errorPercentage=25
		rollingCountSuccess=300 rollingCountFailure=60 rollingCountTimeout=33 rollingCountShortCircuited=1000 rollingCountSemaphoreRejected=7
		rollingCountBadRequests=24 rollingCountResponsesFromCache=5 rollingCountFallbackMissing=1100 rollingCountExceptionsThrown=1100`)
	policy.Fallback, circuit.Fallbacks = new(spec.Fallback), 1090
	holds(t, circuit, `rollingCountFallbackSuccess=1090 rollingCountFallbackFailure=10 rollingCountFallbackMissing=0 rollingCountExceptionsThrown=10`)
}

func TestASumIsWhatTheDashboardExpectsOfTurbine(t *testing.T) {
	policy := spectest.Smallest()
	policy.Bulkhead = &spec.Bulkhead{MaxConcurrent: 10, MaxQueued: 3}
	circuit := Circuit{Policy: &policy, Hosts: 4, Outcomes: spec.ByOutcome{spec.OutcomeSuccess: 90, spec.OutcomeFailure: 10}}
	circuit.Latency.Add(spec.LatencyBucket(2100), 100)
	circuit.Latency.Micros = 100 * 2100
	holds(t, circuit, `reportingHosts=4 requestCount=100 errorPercentage=40 latencyExecute_mean=8 propertyValue_metricsRollingStatisticalWindowInMilliseconds=10000
		latencyExecute={"0":8,"25":8,"50":8,"75":8,"90":12,"95":12,"99":12,"99.5":12,"100":12}`)
	for open, want := range []string{"false", `{"true":1,"false":3}`, `{"true":2,"false":2}`, `{"true":3,"false":1}`, "4"} {
		circuit.Open = open
		holds(t, circuit, "isCircuitBreakerOpen="+want)
	}
	holds(t, Bulkhead{Policy: &policy, Hosts: 4, BulkheadUse: spec.BulkheadUse{Running: 7, Queued: 2, Limit: 31},
		Outcomes: circuit.Outcomes},
		`currentActiveCount=7 currentQueueSize=2 currentPoolSize=31 currentMaximumPoolSize=40 rollingCountThreadsExecuted=100 currentTaskCount=109
		propertyValue_queueSizeRejectionThreshold=12 propertyValue_metricsRollingStatisticalWindowInMilliseconds=40000`)
}

func TestPropertiesAreTheRoutesOwn(t *testing.T) {
	policy := spectest.Smallest()
	policy.Bulkhead, policy.Timeout = &spec.Bulkhead{MaxConcurrent: 10}, spec.Duration(time.Second)
	policy.Routes = []spec.Route{
		{Name: "own", RuleSet: spec.RuleSet{Bulkhead: &spec.Bulkhead{MaxConcurrent: 2}, Override: &spec.Override{State: spec.ForceOpen}}},
		{Name: "heir", Disable: []spec.RuleName{spec.NameBreaker},
			RuleSet: spec.RuleSet{Override: &spec.Override{State: spec.ForceOpen, Until: now}}},
	}
	own := Circuit{Policy: &policy, Target: "shop/ledger", Route: "own"}
	holds(t, own, `threadPool="shop/payments:shop/ledger:own" propertyValue_executionIsolationSemaphoreMaxConcurrentRequests=2
		propertyValue_circuitBreakerForceOpen=true propertyValue_circuitBreakerForceClosed=false propertyValue_executionTimeoutInMilliseconds=1000
		propertyValue_circuitBreakerRequestVolumeThreshold=20 propertyValue_circuitBreakerSleepWindowInMilliseconds=5000`)
	holds(t, Circuit{Policy: &policy, Target: "shop/ledger", Route: "heir"},
		`threadPool="shop/payments:shop/ledger:default" propertyValue_circuitBreakerEnabled=false propertyValue_circuitBreakerForceOpen=false`)
	policy.Observe = true
	holds(t, own, `propertyValue_circuitBreakerForceOpen=false propertyValue_circuitBreakerForceClosed=true`)
}

func TestNamesHoldNoMarkup(t *testing.T) {
	policy := spectest.Smallest()
	holds(t, Circuit{Policy: &policy, Target: `<img src="x">`, Route: "a&'\n"}, `name="shop/payments:_img_src__x__:a___"`)
}
