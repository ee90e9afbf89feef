package hystrix

import (
	"regexp"
	"strings"

	"github.com/fusebox-operator/fusebox/internal/cli/importer/source"
)

// The properties that make rules.
const (
	strategy       = "execution.isolation.strategy"
	timeout        = "execution.isolation.thread.timeoutInMilliseconds"
	timeoutEnabled = "execution.timeout.enabled"
	semaphore      = "execution.isolation.semaphore.maxConcurrentRequests"
	breakerEnabled = "circuitBreaker.enabled"
	volume         = "circuitBreaker.requestVolumeThreshold"
	errorPercent   = "circuitBreaker.errorThresholdPercentage"
	sleepWindow    = "circuitBreaker.sleepWindowInMilliseconds"
	forceOpen      = "circuitBreaker.forceOpen"
	forceClosed    = "circuitBreaker.forceClosed"
	window         = "metrics.rollingStats.timeInMilliseconds"
	poolOverride   = "threadPoolKeyOverride"

	coreSize       = "coreSize"
	maximumSize    = "maximumSize"
	diverge        = "allowMaximumSizeToDivergeFromCoreSize"
	maxQueueSize   = "maxQueueSize"
	queueThreshold = "queueSizeRejectionThreshold"
)

const (
	statistics = "Fusebox's statistics have fixed windows, so there is nothing to do"
	cancels    = "the sidecar always cancels a call that times out or is given up, so there is nothing to do"
	batches    = "a batch's URL is in the code: write collapse on the item's route, with "
)

// property is a known key. One with advice has no equivalent in a policy.
type property struct{ name, advice string }

var properties = map[string][]property{
	"command": {
		{name: strategy}, {name: timeout}, {name: timeoutEnabled}, {name: semaphore}, {name: breakerEnabled}, {name: volume},
		{name: errorPercent}, {name: sleepWindow}, {name: forceOpen}, {name: forceClosed}, {name: window}, {name: poolOverride},
		{"execution.isolation.thread.interruptOnTimeout", cancels},
		{"execution.isolation.thread.interruptOnFutureCancel", cancels},
		{"execution.isolation.thread.interruptOnCancel", cancels},
		{"fallback.enabled", "a fallback is Java code: keep it, or write the policy's fallback"},
		{
			"fallback.isolation.semaphore.maxConcurrentRequests",
			"a fallback is Java code: if you replace it with a Service, set fallback.service.maxConcurrent",
		},
		{"requestCache.enabled", "cache keys are in the code: if the command has one, write cache with sharedBy: Trace"},
		{"requestLog.enabled", "there is no request log: use the sidecar's metrics"},
		{"metrics.rollingStats.numBuckets", "the breaker's window always has ten buckets, so there is nothing to do"},
		{"metrics.healthSnapshot.intervalInMilliseconds", "the breaker judges at every outcome, so there is nothing to do"},
		{"metrics.rollingPercentile.enabled", statistics}, {"metrics.rollingPercentile.timeInMilliseconds", statistics},
		{"metrics.rollingPercentile.numBuckets", statistics}, {"metrics.rollingPercentile.bucketSize", statistics},
	},
	"threadpool": {
		{name: coreSize}, {name: maximumSize}, {name: diverge}, {name: maxQueueSize}, {name: queueThreshold},
		{"keepAliveTimeMinutes", "a bulkhead has no threads, so there is nothing to do"},
		{window, statistics}, {"metrics.rollingStats.numBuckets", statistics},
	},
	"collapser": {
		{"maxRequestsInBatch", batches + "this as maxBatch"}, {"timerDelayInMilliseconds", batches + "this as window"},
		{"requestCache.enabled", "collapse always gives equal keys one place in a batch, so there is nothing to do"},
		{window, statistics}, {"metrics.rollingStats.numBuckets", statistics},
		{"metrics.rollingPercentile.enabled", statistics}, {"metrics.rollingPercentile.timeInMilliseconds", statistics},
		{"metrics.rollingPercentile.numBuckets", statistics}, {"metrics.rollingPercentile.bucketSize", statistics},
	},
}

var kindAndRest = regexp.MustCompile(`^[^.]+\.([^.\[]+)\.?(.*)$`)

// classify stores a setting under its command or pool. A name may hold dots, so the key is split at the known property.
func (in *importer) classify(v *source.Value) {
	parts := kindAndRest.FindStringSubmatch(v.Name())
	if parts == nil || properties[source.Fold(parts[1])] == nil {
		v.NotImported("it sets up the library and makes no rule: remove it with the library")
		return
	}
	kind, rest := source.Fold(parts[1]), parts[2]
	folded := source.Fold(rest)
	for _, known := range properties[kind] {
		if !strings.HasSuffix(folded, "."+source.Fold(known.name)) {
			continue
		}
		if known.advice != "" {
			v.NotImported("%s", known.advice)
			return
		}
		steps := strings.Split(rest, ".")
		name := strings.Join(steps[:len(steps)-strings.Count(known.name, ".")-1], ".")
		if name == "" {
			break
		}
		if parts[1] != kind || rest != name+"."+known.name {
			in.Note("spelling", "keys in kebab case and the like are imported, but Hystrix reads only its own, such as %s: "+
				"check that yours were in force", volume)
		}
		if kind == "command" {
			in.commands.Add(name, known.name, v)
		} else {
			in.pools.Add(name, known.name, v)
		}
		return
	}
	v.NotImported("Hystrix has no such property, so it never had an effect: correct its name or its nesting if it should")
}
