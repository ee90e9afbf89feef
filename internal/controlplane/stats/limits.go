package stats

import (
	"slices"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// limit is what one rate limit did. Its ring moves with its row's.
type limit struct {
	name    string
	seconds [window + 1]limitCounts
}

type limitCounts struct{ passed, refused uint32 }

func (r *row) addLimit(now second, use spec.LimitUse) {
	i := slices.IndexFunc(r.limits, func(l limit) bool { return l.name == use.Name })
	if i < 0 {
		// An edit may have renamed some, so those that have counted nothing lately give way.
		r.limits = slices.DeleteFunc(r.limits, func(l limit) bool { return l == limit{name: l.name} })
		if i = len(r.limits); i == spec.MaxRateLimits {
			return
		}
		r.limits = append(r.limits, limit{name: use.Name})
	}
	v := &r.limits[i].seconds[now%(window+1)]
	saturatingAdd(&v.passed, use.Passed)
	saturatingAdd(&v.refused, use.Refused)
}

// addLimitsTo adds the window's counts to those of the same names.
func (r *row) addLimitsTo(sums []spec.LimitUse, now second) []spec.LimitUse {
	for l := range r.limits {
		name := r.limits[l].name
		i := slices.IndexFunc(sums, func(use spec.LimitUse) bool { return use.Name == name })
		if i < 0 {
			i, sums = len(sums), append(sums, spec.LimitUse{Name: name})
		}
		for at := max(0, now-window); at < now && at <= r.updated; at++ {
			v := r.limits[l].seconds[at%(window+1)]
			sums[i].Passed += uint64(v.passed)
			sums[i].Refused += uint64(v.refused)
		}
	}
	return sums
}
