package compile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// checker finds the faults that the CRD's CEL cannot, or not within its cost limit, and that do a sidecar no harm.
// Anything that the CRD can refuse belongs in its markers, and anything unsafe in spec.Policy.Validate.
type checker struct{ spec.Faults }

// pathParams is the names of the path parameters that some rules can read.
type pathParams []string

// check returns all the faults of compiled rules: a sidecar's own, and then these.
func check(policy *spec.Policy) spec.Faults {
	var c checker
	c.Faults, _ = errors.AsType[spec.Faults](policy.Validate())
	if len(policy.Routes) > spec.MaxRoutes {
		return c.Faults
	}
	// The policy's rate limits can read only the parameters of the routes that inherit them.
	var all, limited pathParams
	for i := range policy.Routes {
		route, at := &policy.Routes[i], spec.ItemPath("routes", i)+"."
		var own pathParams
		for j := range route.Matches {
			own = append(own, c.match(spec.ItemPath(at+"matches", j), &route.Matches[j])...)
		}
		c.rules(at, &route.RuleSet, own)
		c.rateLimits(at, route.RateLimits, own)
		all = append(all, own...)
		if !route.Disables(spec.NameRateLimits) {
			limited = append(limited, own...)
		}
	}
	c.rules("", &policy.RuleSet, all)
	c.rateLimits("", policy.RateLimits, limited)
	if access := policy.Access; access != nil && access.Deny {
		c.callers("access.deny", access.Callers)
	} else if access != nil {
		c.callers("access.allow", access.Callers)
	}
	if len(c.Faults) == 0 {
		c.collapsedPaths(policy)
	}
	return c.Faults
}

func (c *checker) match(at string, m *spec.Match) pathParams {
	c.distinctHeaders(at+".headers", m.Headers)
	for _, h := range m.Headers {
		if c.RequireHeader(at+".headers", h) {
			c.Require(h.Value == strings.Trim(h.Value, " "), spec.EntryPath(at+".headers", h.Name),
				"starts or ends with a space, which no header does: remove it")
		}
	}
	for _, parameter := range m.Query {
		c.RequireName(at+".query", parameter.Name)
	}
	c.path(at+".pathPrefix", m.PathPrefix, spec.ParsePathPrefix)
	return c.path(at+".path", m.Path, spec.ParsePath)
}

// path parses a path, if one is written, and returns the parameters that it declares.
func (c *checker) path(field, path string, parse func(string) (spec.PathPattern, error)) (params pathParams) {
	if path == "" {
		return nil
	}
	pattern, err := parse(path)
	c.RequireParsed(field, err)
	for _, segment := range pattern {
		if segment.Param != "" {
			params = append(params, segment.Param)
		}
	}
	return params
}

func (c *checker) distinctHeaders(field string, headers []spec.NameValue) {
	seen := map[string]bool{}
	for _, h := range headers {
		name := strings.ToLower(h.Name)
		c.Require(!seen[name], spec.EntryPath(field, h.Name), "is there twice, since letter case does not count in a header's name: keep one")
		seen[name] = true
	}
}

// rules checks the blocks of a policy or a route. at is empty, or names the route and ends in a dot.
func (c *checker) rules(at string, rules *spec.RuleSet, params pathParams) {
	if rules.Breaker != nil {
		c.key(at+"breaker.key.name", rules.Breaker.Key, params)
	}
	if rules.Fallback != nil {
		c.fallback(at+"fallback.", rules.Fallback, params)
	}
	if rules.Collapse != nil {
		c.key(at+"collapse.key.name", &rules.Collapse.Key, params)
	}
}

// key requires a path parameter to be declared. CEL can only search the paths' text for its name.
func (c *checker) key(field string, key *spec.Key, params pathParams) {
	if key != nil && key.From == spec.FromPathParam {
		c.Require(slices.Contains(params, key.Name), field,
			"names the path parameter %.80q, which no path of its routes declares: add one such as /items/{%.80s}, or correct the name",
			key.Name, key.Name)
	}
}

func (c *checker) fallback(at string, fallback *spec.Fallback, params pathParams) {
	if service := fallback.Service; service != nil && service.Port != "" {
		c.Require(spec.IsLabel(service.Port), at+"service.port", "is %.80q: write a port's name or number", service.Port)
	}
	response := fallback.Response
	if response == nil {
		return
	}
	// Validate has reported the templates that do not parse, and those have no placeholders here.
	placeholders := func(field string, template spec.Template) {
		for _, placeholder := range template.Placeholders {
			c.key(field, &placeholder.Key, params)
		}
	}
	c.distinctHeaders(at+"response.headers", response.Headers)
	for _, h := range response.Headers {
		value, _ := spec.ParseHeaderValue(h.Value)
		placeholders(spec.EntryPath(at+"response.headers", h.Name), value)
	}
	if format, err := spec.ParseContentType(response.ContentType); err == nil {
		body, _ := format.ParseBody(response.Body)
		placeholders(at+"response.body", body)
	}
}

func (c *checker) rateLimits(prefix string, limits []spec.RateLimit, params pathParams) {
	for i, limit := range limits {
		at := spec.ItemPath(prefix+"rateLimits", i) + "."
		c.key(at+"key.name", limit.Key, params)
		// Two values that the CRD sees as different, such as ::1 and 0::1, may be spelt alike once compiled.
		firstWith := map[spec.KeyHash]int{}
		for j, exception := range limit.Exceptions {
			first, repeated := firstWith[exception.Key]
			if c.Require(!repeated, spec.ItemPath(at+"exceptions", j)+".value", "is that of exceptions[%d]: keep one", first) {
				firstWith[exception.Key] = j
			}
		}
		c.callers(at+"callers", limit.Callers)
		c.path(at+"entrance", limit.Entrance, spec.ParsePathPrefix)
	}
}

// callers checks the names in full. The CRD can afford to check only their alphabet.
func (c *checker) callers(field string, callers spec.CallerMatches) {
	for i, caller := range callers {
		at := spec.ItemPath(field, i) + "."
		c.Require(spec.IsLabel(caller.Namespace), at+"namespace",
			"is %.80q: write one namespace's name in lower case, such as shop", caller.Namespace)
		c.Require(caller.ServiceAccount == "" || spec.IsServiceAccountName(caller.ServiceAccount), at+"serviceAccount",
			"is %.80q: write one ServiceAccount's name alone, in lower case, or leave it out for any", caller.ServiceAccount)
	}
}

// collapsedPaths refuses a collapse that would answer one resource with another's item. Nothing of a caller's
// path but its key reaches batchPath, so that can stand for only one path, and for no other parameter in it.
func (c *checker) collapsedPaths(policy *spec.Policy) {
	standsFor := map[*spec.Collapse]spec.PathPattern{}
	for i := range policy.Routes {
		collapse := policy.RulesOf(&policy.Routes[i], time.Time{}).Collapse
		if collapse == nil {
			continue
		}
		byParam := collapse.Key.From == spec.FromPathParam
		for j, m := range policy.Routes[i].Matches {
			written := m.Path + m.PathPrefix
			pattern, err := spec.ParsePath(written)
			takesGET := len(m.Methods) == 0 || slices.Contains(m.Methods, "GET")
			hasKey := !byParam || pattern.Index(collapse.Key.Name) >= 0
			if err != nil || !takesGET || !hasKey {
				continue // No call that this matches is collapsed by its path.
			}
			at := fmt.Sprintf("routes[%d].matches[%d]", i, j)
			for _, segment := range pattern {
				isKey := byParam && segment.Param == collapse.Key.Name
				c.Require(segment.Param == "" || isKey, at,
					"has {%s}, which collapse would leave out of batchPath: match a fixed value there, or disable collapse on this route", segment.Param)
			}
			if _, seen := standsFor[collapse]; !seen {
				standsFor[collapse] = pattern
			}
			c.Require(slices.Equal(standsFor[collapse], pattern), at, "is a second path, %.80q, for one collapse and its batchPath: "+
				"give each path a route with its own collapse, or disable collapse here", written)
		}
	}
}
