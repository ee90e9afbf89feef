package sentinel

import (
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cli/importer/draft"
	"github.com/fusebox-operator/fusebox/internal/cli/importer/source"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// The values of a gateway parameter's matchStrategy. Sentinel takes every value under prefix.
const (
	exactValue = iota
	prefixValue
)

var (
	keySources = []spec.KeySource{spec.FromClientIP, spec.FromHeader, spec.FromHeader, spec.FromQuery, spec.FromCookie}
	// The CRD is stricter about a header's name than the operator is.
	fieldName = regexp.MustCompile(`^[-A-Za-z0-9!#$%&*+.^_|~]+$`)
)

func (in *importer) gateway(rule *source.Value) {
	r, ok := in.resourceOf(rule)
	if !ok {
		return
	}
	isAPIGroup := enumIndex(rule.Get("resourceMode"), 0, 2) == 1
	if isAPIGroup && r.matches == nil && !r.whole && in.UserMatches(r.name) == nil {
		rule.Note("the API group %.80q is not in the files: give its definition too, with another -f", r.name)
	}
	// The dashboard keeps the period as a number of seconds, minutes, hours or days.
	interval := rule.Get("interval").Number(1) * []float64{1, 60, 3600, 86400}[enumIndex(rule.Get("intervalUnit"), 0, 4)]
	limit := limitSettings{
		count: rule.Get("count"), concurrent: isConcurrency(rule), period: 1000 * rule.Get("intervalSec").Number(interval),
		paced: enumIndex(rule.Get("controlBehavior"), 0, 4) == paces, wait: rule.Get("maxQueueingTimeoutMs").Number(500),
		burst: rule.Get("burst").Number(0),
	}.limit("gateway")
	ignoreOrigin(rule)
	side := in.side(r)
	if item := rule.Get("paramItem"); item != nil {
		if err := keyBy(&limit, item); err != nil {
			rule.NotImported("%v", err)
			return
		}
		if limit.Key.From == string(spec.FromClientIP) {
			side = v1alpha1.EnforceAtServer
			item.Note("ClientIP is the connection's address: behind a load balancer or gateway, take the key from the header that it sets")
		}
	}
	if at, ok := in.place(rule, r, side); ok {
		in.addLimit(rule, at, limit)
	}
}

func keyBy(limit *v1alpha1.RateLimit, item *source.Value) error {
	item.Get("index").Skip()
	from, name := enumIndex(item.Get("parseStrategy"), 0, len(keySources)), item.Get("fieldName").Text()
	limit.Key = &v1alpha1.Key{From: string(keySources[from]), Name: name}
	switch {
	case from < 2:
		limit.Key.Name = []string{"", "Host"}[from]
	case keySources[from] != spec.FromQuery && !fieldName.MatchString(name):
		return fmt.Errorf("%.80q is no name of a header or cookie: correct fieldName", name)
	}
	pattern, matching := item.Get("pattern").Text(), enumIndex(item.Get("matchStrategy"), exactValue, 4)
	switch {
	case pattern == "" || matching == prefixValue:
		return nil
	case matching != exactValue || utf8.RuneCountInString(pattern) > maxValueLength:
		return fmt.Errorf("a limit picks values only by their exact text, of up to %d characters: write a rule for each value",
			maxValueLength)
	case limit.Queue != nil:
		return errors.New("pacing one value would pace all the others too: match that value with a route, and give the route the limit")
	}
	// Every other value gets a limit that it cannot reach, as it does in Sentinel.
	limit.Exceptions = []v1alpha1.Exception{{Value: pattern, Requests: limit.Requests, Concurrent: limit.Concurrent}}
	if limit.Concurrent != nil {
		limit.Concurrent = new(int32(spec.MaxConcurrent))
		return nil
	}
	if limit.Burst != nil {
		item.Note("one value cannot have a burst of its own, so it is its count: to add to that, match the value with a route")
	}
	limit.Requests, limit.Burst = new(int32(spec.MaxCalls)), nil
	return nil
}

func (in *importer) apiGroup(rule *source.Value) {
	name := rule.Get("apiName").Text()
	var matches []v1alpha1.Match
	for _, item := range rule.Get("predicateItems").Items() {
		if !item.Has("pattern") {
			item.NotImported("a gateway reads only predicates with a pattern: give it one")
			continue
		}
		pattern := item.Get("pattern").Text()
		var match v1alpha1.Match
		var err error
		switch enumIndex(item.Get("matchStrategy"), 0, 3) {
		case 0:
			match.Path = pattern
			err = draft.CheckMatch(match)
		case 1:
			match, err = draft.Pattern(pattern)
		default:
			match.PathRegex = pattern
			err = draft.CheckMatch(match)
		}
		if err != nil || pattern == "" {
			item.NotImported("%.80q is no path that a route can match: correct it, or its matchStrategy", pattern)
			continue
		}
		matches = append(matches, match)
	}
	in.apiGroups[name] = matches
}
