package resilience4j

import (
	"cmp"
	"math"
	"regexp"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cli/importer/draft"
	"github.com/fusebox-operator/fusebox/internal/cli/importer/source"
	"github.com/fusebox-operator/fusebox/internal/cli/importer/spring"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

var coversRejections = regexp.MustCompile(`(\.BulkheadFullException|java\.lang\.(RuntimeException|Exception|Throwable))\s*(,|$)`)

func addBreaker(rules *v1alpha1.Rules, settings spring.Chain) {
	switch state := settings.Get("initialState"); state.Enum("CLOSED", "DISABLED", "FORCED_OPEN", "METRICS_ONLY", "OPEN", "HALF_OPEN") {
	case "DISABLED":
		return
	case "FORCED_OPEN":
		rules.Override = &v1alpha1.Override{State: string(spec.ForceOpen), Reason: "imported from initialState FORCED_OPEN"}
	case "METRICS_ONLY":
		rules.Override = &v1alpha1.Override{State: string(spec.ForceClosed), Reason: "imported from initialState METRICS_ONLY"}
	case "OPEN", "HALF_OPEN":
		state.NotImported("a circuit starts closed: to hold it open for a time, write an override with until")
	}
	slow, slowShare := settings.Get("slowCallDurationThreshold"), settings.Get("slowCallRateThreshold")
	breaker := &v1alpha1.Breaker{
		FailurePercent: percent(settings.Get("failureRateThreshold"), 50),
		SlowCalls: v1alpha1.SlowCalls{
			LongerThan: slow.FitDuration(spring.Milliseconds(slow, 60_000), spec.MinDuration),
			Percent:    percent(slowShare, 100),
		},
	}
	if longerThan := breaker.SlowCalls.LongerThan; rules.Timeout != "" && draft.Longer(longerThan, rules.Timeout) == longerThan {
		breaker.SlowCalls = v1alpha1.SlowCalls{Percent: new(int32(0))}
		cmp.Or(slow, slowShare).Note("the time limit ends a call before it is slow, so slowCalls is off: " +
			"lower slowCallDurationThreshold if it should act")
	}
	setWindow(breaker, settings)
	setWait(breaker, settings)
	setProbes(breaker, settings)
	rules.Breaker = breaker
	if rules.Bulkhead != nil && countsRejections(settings) {
		rules.Failures = &v1alpha1.Failures{BulkheadRejections: true}
	}
}

func percent(v *source.Value, absent float64) *int32 { return v.FitCount(v.Number(absent), 1, 100) }

func setWindow(breaker *v1alpha1.Breaker, settings spring.Chain) {
	size, calls := settings.Get("slidingWindowSize", "ringBufferSizeInClosedState"), settings.Get("minimumNumberOfCalls")
	minimum := calls.Number(100)
	if ring := settings.Get("ringBufferSizeInClosedState"); calls == nil && ring == size {
		minimum = ring.Number(minimum) // The ring buffer had to be full.
	}
	if settings.Get("slidingWindowType").Enum("COUNT_BASED", "TIME_BASED") == "TIME_BASED" {
		breaker.Window = size.FitDuration(1000*size.Number(100), spec.MinWindow)
	} else {
		breaker.WindowCalls = size.FitCount(size.Number(100), 1, spec.MaxWindowCalls)
		minimum = min(minimum, float64(*breaker.WindowCalls))
	}
	breaker.MinimumCalls = calls.FitCount(minimum, 1, spec.MaxCalls)
}

func setWait(breaker *v1alpha1.Breaker, settings spring.Chain) {
	wait := settings.Get("waitDurationInOpenState", "waitDurationInOpenStateMillis", "waitInterval")
	first := spring.Milliseconds(wait, 60_000)
	breaker.OpenFor = wait.FitDuration(first, spec.MinDuration)
	grows := settings.Get("enableExponentialBackoff")
	if wait == nil || !grows.Bool(false) {
		return
	}
	multiplier := settings.Get("exponentialBackoffMultiplier")
	if factor := multiplier.Number(1.5); factor <= 1 {
		return
	} else if factor != 2 {
		grows.Note("the wait doubles after each failed probe, where it grew by %v: lower maxOpenFor if that is too fast", factor)
	}
	breaker.MaxOpenFor = draft.Unlimited
	// Resilience4j heeds the maximum only beside a multiplier.
	if most := settings.Get("exponentialMaxWaitDurationInOpenState"); most != nil && multiplier != nil {
		breaker.MaxOpenFor = most.FitDuration(max(first, spring.Milliseconds(most, 0)), spec.MinDuration)
	} else {
		grows.Note("no maximum was in force, so maxOpenFor is 24h: set a shorter one")
	}
}

// setProbes asks for as many successes as kept the half-open failure rate below the threshold.
func setProbes(breaker *v1alpha1.Breaker, settings spring.Chain) {
	permitted, calls := settings.Get("permittedNumberOfCallsInHalfOpenState",
		"ringBufferSizeInHalfOpenState"), settings.Get("minimumNumberOfCalls")
	judged := min(permitted.Number(10), max(1, calls.Number(math.Inf(1))))
	if judged < permitted.Number(10) {
		calls.Note("a half-open circuit gave its verdict after this many calls, so probes is this too, and no more are admitted meanwhile")
	}
	breaker.Probes = permitted.FitCount(judged, 1, spec.MaxProbes)
	probes := *breaker.Probes
	mayFail := (*breaker.FailurePercent*probes+99)/100 - 1
	breaker.ProbeSuccessPercent = new(max(1, (probes-mayFail)*100/probes))
}

// countsRejections reads the lists of exceptions only for the bulkhead's own. They are still reported.
func countsRejections(settings spring.Chain) bool {
	lists := func(property string) bool {
		v := settings.Get(property)
		v.NotImported("%s", adviceOn(source.Fold(property)))
		return coversRejections.MatchString(v.Text())
	}
	return !lists("ignoreExceptions") && (settings.Get("recordExceptions") == nil || lists("recordExceptions"))
}
