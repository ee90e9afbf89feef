package resilience4j

import (
	"slices"

	"github.com/fusebox-operator/fusebox/internal/cli/importer/source"
)

var advice = []struct {
	text       string
	properties []string
}{
	{"the sidecar sees statuses, not Java classes: 5xx and broken connections are failures; " +
		"list others in failures.httpStatuses or ignoredHTTPStatuses", []string{
		"recordExceptions", "recordFailurePredicate", "recordResultPredicate",
	}},
	{"the sidecar sees statuses, not Java classes: list those that it stood for in failures.ignoredHTTPStatuses, " +
		"or take them out of retry.httpStatuses", []string{
		"ignoreExceptions", "ignoreExceptionPredicate",
	}},
	{"the sidecar sees statuses, not Java classes: 5xx and broken connections are retried; change that in retry.httpStatuses", []string{
		"retryExceptions", "retryExceptionPredicate", "resultPredicate", "failAfterMaxAttempts", "intervalBiFunction",
		"consumeResultBeforeRetryAttempt",
	}},
	{"it concerns the JVM and no call: use the policy's status and the sidecar's metrics", []string{
		"registerHealthIndicator", "allowHealthIndicatorToFail", "eventConsumerBufferSize", "writableStackTraceEnabled",
		"subscribeForEvents",
		"ignoreClassBindingExceptions", "keepAliveDuration", "contextPropagators", "slidingWindowSynchronizationStrategy",
		"fairCallHandlingEnabled",
	}},
	{"a circuit always turns half-open by itself, so there is nothing to do", []string{"automaticTransitionFromOpenToHalfOpenEnabled"}},
	{"a probe that hangs frees its place after openFor, and five idle minutes close a half-open circuit, so there is nothing to do",
		[]string{
			"maxWaitDurationInHalfOpenState", "transitionToStateAfterWaitDuration",
		}},
	{"the sidecar always cancels a call that times out, so there is nothing to do", []string{"cancelRunningFuture"}},
	{
		"a breaker's wait is never random and a retry's always is: check openFor and backoff",
		[]string{"enableRandomizedWait", "randomizedWaitFactor"},
	},
	{"a retry's wait always doubles, up to eight times backoff, and a breaker's grows only with enableExponentialBackoff and " +
		"waitDurationInOpenState: check backoff and maxOpenFor", []string{
		"enableExponentialBackoff", "exponentialBackoffMultiplier", "exponentialMaxWaitDuration", "exponentialMaxWaitDurationInOpenState",
	}},
}

// adviceOn says what to do about a folded property that no rule used.
func adviceOn(property string) string {
	for _, entry := range advice {
		if slices.ContainsFunc(entry.properties, func(name string) bool { return source.Fold(name) == property }) {
			return entry.text
		}
	}
	return "no imported instance uses it, since it is overridden, switched off or misspelt: check that this was meant"
}
