package sentinel

import (
	"math"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cli/importer/source"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// The thresholds of a system rule, numbered as the Go port's metricType is.
const (
	load = iota
	latency
	threads
	rate
	cpu
)

var systemFields = []string{"highestSystemLoad", "avgRt", "maxThread", "qps", "highestCpuUsage"}

// systemRules takes the lowest of each threshold.
func (in *importer) systemRules() {
	lowest, numbers := make([]*source.Value, len(systemFields)), make([]float64, len(systemFields))
	for _, rule := range in.system {
		for _, unread := range []string{"resource", "limitApp", "regex", "strategy"} {
			rule.Get(unread).Skip()
		}
		set := false
		for metric, field := range systemFields {
			v := rule.Get(field)
			if rule.Has("triggerCount") && enumIndex(rule.Get("metricType"), load, len(systemFields)) == metric {
				v = rule.Get("triggerCount")
			}
			switch n := v.Number(-1); {
			case n < 0:
			case metric == cpu && n > 1:
				v.NotImported("Sentinel ignores a share of the CPU above 1: write 0.8 for 80%%")
			case lowest[metric] == nil || n < numbers[metric]:
				lowest[metric], numbers[metric], set = v, n, true
			default:
				set = true
			}
		}
		if !set {
			rule.NotImported("it sets no threshold, and as the last of a list would have turned all system rules off: " +
				"remove overload if it did")
		}
	}
	if overload := overloadOf(lowest); overload != (v1alpha1.Overload{}) {
		in.policy(v1alpha1.EnforceAtServer).Spec.Overload = &overload
	}
}

func overloadOf(thresholds []*source.Value) (overload v1alpha1.Overload) {
	if v := thresholds[threads]; v != nil {
		most := v.Number(0)
		if v.Name() != "triggerCount" {
			most++ // Java's Sentinel does not count the call that it judges.
		}
		overload.MaxConcurrent = v.FitCount(most, 1, spec.MaxConcurrent)
	}
	if v := thresholds[rate]; v != nil {
		overload.MaxPerSecond = v.FitCount(math.Floor(v.Number(0)), 1, spec.MaxCalls)
	}
	if v := thresholds[latency]; v != nil {
		overload.MaxMeanLatency = v.FitDuration(v.Number(0), spec.MinDuration)
	}
	if v := thresholds[load]; v != nil {
		overload.MaxNodeLoad = v.FitCount(v.Number(0), 1, spec.MaxNodeLoad)
	}
	if v := thresholds[cpu]; v != nil {
		overload.MaxNodeCPUPercent = v.FitCount(100*v.Number(0), 1, 100)
		v.Note("this is now the node's CPU, and sheds only the calls beyond the pod's capacity: " +
			"add maxMeanLatency for a container that is held by its own limit")
	}
	return overload
}
