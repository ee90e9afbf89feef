package globallimit

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

func failed(pods, failures, calls int) []spec.Window {
	return slices.Repeat([]spec.Window{{Calls: calls, Failures: failures}}, pods)
}

func TestJudge(t *testing.T) {
	counting := func(b *spec.Breaker) { b.FailurePercent, b.FailureCount = 0, 10 }
	for name, c := range map[string]struct {
		edit    func(*spec.Breaker)
		windows []spec.Window
		rule    spec.TripRule
		cause   string
	}{
		"too few calls": {windows: failed(19, 1, 1)},
		"enough only with every pod": {
			windows: append(failed(20, 1, 1), spec.Window{}), rule: spec.RuleFailurePercent, cause: "20 of 20 calls from 20 pods failed",
		},
		"exactly the percentage":         {windows: failed(10, 1, 2), rule: spec.RuleFailurePercent, cause: "10 of 20 calls from 10 pods failed"},
		"one pod alone":                  {windows: append(failed(1, 500, 500), failed(5, 0, 0)...)},
		"one broken among healthy":       {windows: append(failed(1, 500, 500), failed(5, 1, 3)...)},
		"a busier pod has more failures": {windows: append(failed(1, 10, 10), failed(1, 11, 25)...)},
		"one healthy pod outweighs":      {windows: append(failed(20, 1, 1), failed(1, 0, 21)...)},
		"a count that needs the worst":   {edit: counting, windows: append(failed(1, 50, 50), failed(9, 1, 9)...)},
		"a count that does not": {
			edit: counting, windows: failed(11, 1, 9), rule: spec.RuleFailureCount, cause: "11 of 99 calls from 11 pods failed, and the limit is 10",
		},
		"slow calls": {
			windows: []spec.Window{{Calls: 10, Slow: 5}, {Calls: 10, Slow: 9}}, rule: spec.RuleSlowCalls, cause: "14 of 20 calls from 2 pods took longer than 10s",
		},
		"one slow pod and one failing": {windows: []spec.Window{{Calls: 19, Slow: 19}, {Calls: 19, Failures: 19}}},
		"rules that are off": {
			edit: func(b *spec.Breaker) { b.FailurePercent, b.SlowCalls.Percent = 0, 0 }, windows: slices.Repeat([]spec.Window{{Calls: 9, Failures: 9, Slow: 9}}, 9),
		},
	} {
		rules := *spectest.Smallest().Breaker
		if c.edit != nil {
			c.edit(&rules)
		}
		if rule, cause := tripRule(rules, c.windows); rule != c.rule || cause != c.cause {
			t.Errorf("%s: got %q, %q", name, rule, cause)
		}
	}
}

func drawWindow(t *rapid.T) spec.Window {
	calls := rapid.IntRange(0, 40).Draw(t, "calls")
	return spec.Window{Calls: calls, Failures: rapid.IntRange(0, calls).Draw(t, "failures"), Slow: rapid.IntRange(0, calls).Draw(t, "slow")}
}

func TestNoOnePodCanOpenOthersThatAreHealthyTogether(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		others := rapid.SliceOfN(rapid.Custom(drawWindow), 0, 6).Draw(t, "others")
		var sum spec.Window
		for _, w := range others {
			sum.Calls, sum.Failures, sum.Slow = sum.Calls+w.Calls, sum.Failures+w.Failures, sum.Slow+w.Slow
		}
		// The strictest rules that the others do not meet.
		rules := spec.Breaker{MinimumCalls: 1, FailureCount: sum.Failures + 1, FailurePercent: 100*sum.Failures/max(1, sum.Calls) + 1}
		rules.SlowCalls.Percent = 100*sum.Slow/max(1, sum.Calls) + 1
		if rule, cause := tripRule(rules, append(others, drawWindow(t))); rule != "" {
			t.Fatal(cause)
		}
	})
}

func TestPodsThatEachFailEnoughTripWhenTheirCallsAreEnough(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rules := spec.Breaker{MinimumCalls: rapid.IntRange(1, 100).Draw(t, "minimum"), FailurePercent: rapid.IntRange(1, 100).Draw(t, "percent")}
		calls := rapid.SliceOfN(rapid.IntRange(1, 10), 2, 30).Draw(t, "calls")
		var windows []spec.Window
		for _, n := range calls {
			windows = append(windows, failed(1, (n*rules.FailurePercent+99)/100, n)...)
		}
		if rule, _ := tripRule(rules, windows); (rule != "") != (total(calls) >= rules.MinimumCalls) {
			t.Fatalf("judged %q", rule)
		}
	})
}
