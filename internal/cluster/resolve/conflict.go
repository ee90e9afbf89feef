package resolve

import "slices"

// MayTie is the part of Ties that needs no Services or pods. When it is false, the two never tie.
func (p *Policy) MayTie(other *Policy) bool {
	// Of two namespaces' policies, the caller's own is always the more specific.
	if p.Namespace != other.Namespace || p.Name == other.Name || p.Server != other.Server {
		return false
	}
	a, b := &p.Target, &other.Target
	sameTarget := a.Namespace == b.Namespace && a.Service == b.Service && a.Host == b.Host
	return sameTarget && specificity(p, other, p.Namespace) == 0
}

// Ties reports whether some call comes under both policies with only age or name to choose between
// them. Services are those that p names. Pods lists p's callers, and is called only when two
// different caller selectors have to be compared.
func (p *Policy) Ties(other *Policy, services []Service, pods func() []Caller) bool {
	if !p.MayTie(other) || !p.sharesTarget(other, services) {
		return false
	}
	if p.Callers == nil || p.Callers.String() == other.Callers.String() {
		return true
	}
	// One pod could carry both app=a and tier=b, but that is a conflict only once such a pod exists.
	return slices.ContainsFunc(pods(), func(pod Caller) bool { return p.AppliesTo(pod) && other.AppliesTo(pod) })
}

func (p *Policy) sharesTarget(other *Policy, services []Service) bool {
	if p.Target.Host != "" {
		return p.Target.Port == other.Target.Port
	}
	return slices.ContainsFunc(services, func(service Service) bool {
		if !p.Covers(&service) || !other.Covers(&service) {
			return false
		}
		if service.AnyPort {
			return p.Target.Port == other.Target.Port
		}
		return slices.ContainsFunc(service.Ports, func(port ServicePort) bool {
			return p.Target.Port.Includes(port) && other.Target.Port.Includes(port)
		})
	})
}
