package spec

import "slices"

// DefaultRoute is the name of the calls that match no route.
const DefaultRoute = "default"

// Route is some of a target's calls, with a circuit and rules of their own.
type Route struct {
	Name    string  `json:"name"`
	Matches []Match `json:"matches"`
	// Idempotent is nil to go by the HTTP method.
	Idempotent *bool `json:"idempotent,omitempty"`
	// Streaming calls are never slow, abandoned or timed out.
	Streaming bool `json:"streaming,omitempty"`
	// Disable names the policy's rules that the route does not inherit.
	Disable []RuleName `json:"disable,omitempty"`
	// RuleSet holds only the blocks that are written on the route.
	RuleSet
}

// Disables reports whether the route does without the policy's rule of that name.
func (r *Route) Disables(name RuleName) bool { return slices.Contains(r.Disable, name) }

// Match holds when all of its parts do. At most one of Path, PathPrefix, PathRegex and GRPC is set.
type Match struct {
	Methods []string `json:"methods,omitempty"`
	// Path is a whole path, in which {name} stands for one segment.
	Path string `json:"path,omitempty"`
	// PathPrefix matches whole segments.
	PathPrefix string `json:"pathPrefix,omitempty"`
	// PathRegex is RE2, and must match the whole path.
	PathRegex string      `json:"pathRegex,omitempty"`
	Headers   []NameValue `json:"headers,omitempty"`
	Query     []NameValue `json:"query,omitempty"`
	GRPC      *GRPCMatch  `json:"grpc,omitempty"`
}

// GRPCMatch matches gRPC calls. An empty field matches any.
type GRPCMatch struct {
	Service string `json:"service,omitempty"`
	Method  string `json:"method,omitempty"`
}

var defaultRoute = Route{Name: DefaultRoute}

// RouteNamed returns one of the policy's routes, or for DefaultRoute one with no rules of its own, or nil. It is not to be changed.
func (p *Policy) RouteNamed(name string) *Route {
	if name == DefaultRoute {
		return &defaultRoute
	}
	for i := range p.Routes {
		if p.Routes[i].Name == name {
			return &p.Routes[i]
		}
	}
	return nil
}

// NameValue is one header or query parameter.
type NameValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}
