package sentinel

import (
	"math"
	"reflect"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cli/importer/source"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// The values of a degrade rule's grade.
const (
	slowRatio = iota
	errorRatio
	errorCount
)

// epsilon keeps 0.29 * 100 from counting as less than 29.
const epsilon = 1e-9

// degrade imports a degrade rule as a breaker. Java's Sentinel trips above a threshold and a policy at it,
// so each threshold becomes the next whole number.
func (in *importer) degrade(rule *source.Value) {
	wait, count, ratio := rule.Get("timeWindow"), rule.Get("count"), rule.Get("slowRatioThreshold")
	ratio.Skip() // The dashboard writes it for every grade.
	if wait.Number(0) <= 0 {
		invalid(rule, "its timeWindow is not above 0")
		return
	}
	breaker := newBreaker(rule, 5)
	breaker.OpenFor = wait.FitDuration(1000*wait.Number(0), spec.MinDuration)
	switch grade := enumIndex(rule.Get("grade"), slowRatio, 3); {
	case grade == errorCount:
		breaker.FailureCount = count.FitCount(math.Floor(count.Number(0))+1, 1, spec.MaxCalls)
	case grade == errorRatio && count.Number(0) >= 1:
		rule.NotImported("no ratio is above %v, so it never tripped: write a count below 1 if it should", count.Number(0))
		return
	case grade == errorRatio:
		breaker.FailurePercent = percentAbove(count, 0)
	case ratio.Number(1) < 0 || ratio.Number(1) > 1:
		invalid(rule, "its slowRatioThreshold is not from 0 to 1")
		return
	default:
		breaker.SlowCalls = v1alpha1.SlowCalls{
			LongerThan: count.FitDuration(max(1, math.Round(count.Number(0))), spec.MinDuration), Percent: percentAbove(ratio, 1),
		}
	}
	in.placeBreaker(rule, breaker)
}

func percentAbove(ratio *source.Value, absent float64) *int32 {
	return new(int32(min(100, math.Floor(100*ratio.Number(absent)+epsilon)+1)))
}

// newBreaker has every trip rule off.
func newBreaker(rule *source.Value, minimumCalls float64) *v1alpha1.Breaker {
	window, calls := rule.Get("statIntervalMs"), rule.Get("minRequestAmount")
	return &v1alpha1.Breaker{
		Window:         window.FitDuration(window.Number(1000), spec.MinWindow),
		MinimumCalls:   calls.FitCount(max(1, calls.Number(minimumCalls)), 1, spec.MaxCalls),
		FailurePercent: new(int32(0)),
		SlowCalls:      v1alpha1.SlowCalls{Percent: new(int32(0))},
	}
}

// placeBreaker joins the rules of one resource, which are breakers side by side in Sentinel, into its one breaker.
func (in *importer) placeBreaker(rule *source.Value, breaker *v1alpha1.Breaker) {
	r, ok := in.resourceOf(rule)
	if !ok {
		return
	}
	ignoreOrigin(rule)
	at, ok := in.place(rule, r, in.side(r))
	if !ok {
		return
	}
	first := at.rules().Breaker
	switch {
	case first == nil:
		at.rules().Breaker = breaker
		return
	case *breaker.FailurePercent > 0 && *first.FailurePercent == 0:
		first.FailurePercent = breaker.FailurePercent
	case *breaker.SlowCalls.Percent > 0 && *first.SlowCalls.Percent == 0:
		first.SlowCalls = breaker.SlowCalls
	case breaker.FailureCount != nil && first.FailureCount == nil:
		first.FailureCount = breaker.FailureCount
	default:
		rule.NotImported("%.80q already has a rule of this grade, and a route has one breaker: keep the rule that matters more", r.name)
		return
	}
	sameTimes := breaker.Window == first.Window && breaker.OpenFor == first.OpenFor
	if !sameTimes || !reflect.DeepEqual(breaker.MinimumCalls, first.MinimumCalls) {
		rule.Note("a route has one breaker, so this takes the window, minimumCalls and openFor of the first rule on %.80q: "+
			"check that they suit", r.name)
	}
}
