package importer_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/fusebox-operator/fusebox/internal/cli/importer"
)

// TestMain fixes the seed, which -rapid.seed still overrides.
func TestMain(m *testing.M) {
	if flag.Set("rapid.seed", "1") != nil {
		os.Exit(1)
	}
	os.Exit(m.Run())
}

type fields = map[string]*rapid.Generator[any]

func oneOf(values ...any) *rapid.Generator[any] { return rapid.SampledFrom(values) }

// object has the required fields, and some of the others.
func object(required, optional fields) *rapid.Generator[any] {
	return rapid.Custom(func(t *rapid.T) any {
		drawn := map[string]any{}
		for i, from := range []fields{required, optional} {
			for _, key := range slices.Sorted(maps.Keys(from)) {
				if i == 0 || rapid.Bool().Draw(t, "has") {
					drawn[key] = from[key].Draw(t, key)
				}
			}
		}
		return drawn
	})
}

func listOf(items ...*rapid.Generator[any]) *rapid.Generator[any] {
	return rapid.SliceOfN(rapid.OneOf(items...), 1, 6).AsAny()
}

func mapOf(values *rapid.Generator[any]) *rapid.Generator[any] {
	return rapid.MapOfN(names, values, 1, 4).AsAny()
}

func each(g *rapid.Generator[any], keys string, more fields) fields {
	all := fields{}
	for key := range strings.FieldsSeq(keys) {
		all[key] = g
	}
	maps.Copy(all, more)
	return all
}

var (
	names = rapid.OneOf(rapid.SampledFrom([]string{
		"payments", "default", "other", "*", "/a", "/a/", "/b/**", "/**", "GET:/{id}/{id}", "GET:http://payments/a", "/(", "/a?b", "/%zz",
		"a.B/C", "yes", "<<", "1e3", "X-A", "x-a",
		"a`b", "查询", "a\n- b: c", "\x1b[2J", "/\u0085", " ", strings.Repeat("long", 80), "/" + strings.Repeat("long", 200),
	}), rapid.StringN(1, 6, -1))
	text      = names.AsAny()
	numbers   = oneOf(1, 0, -1, 2, 3, 0.004, 0.5, 0.999, 2.5, 50, 100, 101, 1001, 99_999, 2147483647, 1e30, "7", nil)
	truths    = oneOf(true, false)
	durations = oneOf("1s", "0s", "1ns", "1500us", "10ms", "1m", "30h", nil)
)

func hystrixFile() *rapid.Generator[any] {
	command := object(nil, each(numbers, `execution.isolation.thread.timeoutInMilliseconds execution.isolation.semaphore.maxConcurrentRequests metrics.rollingStats.timeInMilliseconds
		circuitBreaker.requestVolumeThreshold circuitBreaker.errorThresholdPercentage circuitBreaker.sleepWindowInMilliseconds`,
		each(truths, "execution.timeout.enabled circuitBreaker.enabled circuitBreaker.forceOpen circuitBreaker.forceClosed",
			fields{"execution.isolation.strategy": oneOf("THREAD", "semaphore"), "threadPoolKeyOverride": text})))
	pool := object(nil, each(numbers, "coreSize maximumSize maxQueueSize queueSizeRejectionThreshold",
		fields{"allowMaximumSizeToDivergeFromCoreSize": truths}))
	return object(fields{"hystrix.command": mapOf(command)}, fields{"hystrix.threadpool": mapOf(pool), "hystrix.command.default": command})
}

func resilience4jFile() *rapid.Generator[any] {
	settings := object(nil, each(numbers, `failureRateThreshold slowCallRateThreshold slidingWindowSize minimumNumberOfCalls permittedNumberOfCallsInHalfOpenState
		exponentialBackoffMultiplier maxConcurrentCalls maxThreadPoolSize coreThreadPoolSize queueCapacity limitForPeriod maxAttempts`,
		each(durations, "slowCallDurationThreshold waitDurationInOpenState exponentialMaxWaitDurationInOpenState maxWaitDuration "+
			"timeoutDuration limitRefreshPeriod waitDuration",
			fields{
				"enableExponentialBackoff": truths, "slidingWindowType": oneOf("COUNT_BASED", "TIME_BASED"),
				"initialState": oneOf("CLOSED", "DISABLED", "FORCED_OPEN"),
			})))
	module := object(nil, fields{"instances": mapOf(settings), "instances.a": settings, "configs.default": settings})
	return object(fields{"resilience4j": object(nil,
		each(module, "circuitbreaker bulkhead thread-pool-bulkhead timelimiter ratelimiter retry", nil))}, nil)
}

func sentinelFile() *rapid.Generator[any] {
	two, three, four := oneOf(0, 1), oneOf(0, 1, 2), oneOf(0, 1, 2, 3)
	shape := fields{
		"limitApp": text, "regex": truths, "grade": two, "controlBehavior": four, "clusterMode": truths,
		"clusterConfig": object(fields{"thresholdType": two}, nil),
	}
	rule := func(required string, optional fields) *rapid.Generator[any] {
		return object(each(numbers, required, fields{"resource": text}), optional)
	}
	return listOf(
		rule("count", each(numbers, "warmUpPeriodSec maxQueueingTimeMs", each(three, "strategy", each(text, "refResource", shape)))),
		rule("count timeWindow", each(numbers, "minRequestAmount slowRatioThreshold statIntervalMs", fields{"grade": three})),
		rule("count paramIdx", each(numbers, "burstCount durationInSec",
			each(listOf(object(fields{"object": text, "count": numbers}, nil)), "paramFlowItemList", shape))),
		rule("count intervalSec", each(numbers, "burst maxQueueingTimeoutMs", fields{"grade": two, "controlBehavior": four,
			"paramItem": object(nil, fields{"parseStrategy": oneOf(0, 1, 2, 3, 4), "fieldName": text, "pattern": text,
				"matchStrategy": four})})),
		rule("", fields{"limitApp": text, "strategy": two}),
		rule("threshold", each(numbers, "statIntervalInMs warmUpColdFactor",
			each(two, "controlBehavior relationStrategy tokenCalculateStrategy", fields{"refResource": text}))),
		rule("threshold retryTimeoutMs", each(numbers, "probeNum maxAllowedRtMs", fields{"strategy": three})),
		object(nil, each(numbers, "highestSystemLoad highestCpuUsage qps avgRt maxThread", nil)),
		object(fields{"apiName": text, "predicateItems": listOf(object(fields{"pattern": text, "matchStrategy": three}, nil))}, nil),
	)
}

func istioFile() *rapid.Generator[any] {
	traffic := fields{
		"connectionPool": object(nil, fields{
			"tcp":  object(nil, fields{"maxConnections": numbers, "connectTimeout": durations}),
			"http": object(nil, each(numbers, "http1MaxPendingRequests http2MaxRequests", nil)),
		}),
		"outlierDetection": object(nil, each(numbers,
			"consecutive5xxErrors consecutiveGatewayErrors consecutiveErrors consecutiveLocalOriginFailures maxEjectionPercent",
			fields{"baseEjectionTime": durations, "splitExternalLocalOriginErrors": truths})),
	}
	rule := object(fields{"host": oneOf("payments", "payments.shop", "payments.Not_One", "*")}, fields{
		"workloadSelector": object(fields{"matchLabels": mapOf(text)}, nil),
		"trafficPolicy": object(nil, each(listOf(object(fields{"port": object(fields{"number": numbers}, nil)}, traffic)),
			"portLevelSettings", traffic)),
	})
	exact := object(fields{"exact": text}, nil)
	match := object(nil, fields{"uri": object(nil, each(text, "exact prefix regex", nil)), "ignoreUriCase": truths})
	route := object(nil, fields{
		"name": text, "timeout": durations, "match": listOf(match, object(nil, fields{
			"method": exact, "authority": exact, "headers": mapOf(exact), "queryParams": mapOf(exact),
		})),
		"retries": object(nil, fields{
			"attempts": numbers, "perTryTimeout": durations, "backoff": durations, "retryOn": oneOf("5xx,5xx", "99,503,internal", ""),
		}),
	})
	return listOf(
		object(fields{"kind": oneOf("DestinationRule"), "spec": rule}, nil),
		object(fields{"kind": oneOf("VirtualService"),
			"spec": object(fields{"hosts": oneOf([]string{"payments"}), "http": listOf(route)}, nil)}, nil),
	)
}

// Whatever the names and numbers, there are valid policies or nothing to import, the same each time, and the notes are plain lines.
func TestEveryOutputIsValid(t *testing.T) {
	for system, files := range map[importer.System]*rapid.Generator[any]{
		importer.Hystrix: hystrixFile(), importer.Resilience4j: resilience4jFile(), importer.Sentinel: sentinelFile(),
		importer.Istio: istioFile(),
	} {
		property := func(t *rapid.T) {
			text, _ := json.Marshal(files.Draw(t, "file"))
			result, err := run(system, "input", escapedForYAML(text), importer.Options{})
			if err != nil && !strings.HasPrefix(err.Error(), "nothing to import") {
				t.Fatalf("%s: %v", text, err)
			}
			if err == nil {
				mustBeValid(t, result.YAML)
			}
			if strings.ContainsFunc(strings.Join(result.Notes, ""), func(c rune) bool { return !unicode.IsPrint(c) }) {
				t.Fatalf("a note is not plain: %q", result.Notes)
			}
			again, _ := run(system, "input", escapedForYAML(text), importer.Options{})
			if !bytes.Equal(again.YAML, result.YAML) || !slices.Equal(again.Notes, result.Notes) {
				t.Fatalf("a second import differs:\n%s\n%s", result.YAML, again.YAML)
			}
		}
		t.Run(string(system), func(t *testing.T) {
			t.Parallel()
			rapid.Check(t, property)
		})
	}
}

// escapedForYAML escapes the characters that JSON may hold raw and YAML may not.
func escapedForYAML(text []byte) string {
	var escaped strings.Builder
	for _, c := range string(text) {
		if unicode.IsControl(c) || c == 0xfeff || c == 0xfffe || c == 0xffff {
			fmt.Fprintf(&escaped, `\u%04x`, c)
		} else {
			escaped.WriteRune(c)
		}
	}
	return escaped.String()
}
