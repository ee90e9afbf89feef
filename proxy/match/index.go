package match

import "github.com/fusebox-operator/fusebox/proxy/spec"

// routeSet has a bit for each route, the first route's lowest.
type routeSet uint64

// This stops compiling if a policy may have more routes than a set has bits.
const _ routeSet = 1 << (spec.MaxRoutes - 1)

// index is a tree of path segments. It may name a route that does not match, but never leaves out one that does.
type index struct {
	literals map[string]*index
	wildcard *index
	// ending is the routes for a path that ends here, and passing for one that gets this far.
	ending, passing routeSet
}

// at returns the node that a pattern leads to, adding what is missing.
func (n *index) at(pattern spec.PathPattern) *index {
	for _, segment := range pattern {
		if segment.Literal == "" {
			if n.wildcard == nil {
				n.wildcard = new(index)
			}
			n = n.wildcard
			continue
		}
		if n.literals == nil {
			n.literals = map[string]*index{}
		}
		if n.literals[segment.Literal] == nil {
			n.literals[segment.Literal] = new(index)
		}
		n = n.literals[segment.Literal]
	}
	return n
}

func (n *index) candidates(path []byte) routeSet {
	if len(path) <= len("/") {
		return n.passing | n.ending
	}
	routes := n.passing
	segment, rest := nextSegment(path)
	if next := n.literals[string(segment)]; next != nil {
		routes |= next.candidates(rest)
	}
	if n.wildcard != nil {
		routes |= n.wildcard.candidates(rest)
	}
	return routes
}
