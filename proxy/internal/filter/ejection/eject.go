package ejection

import (
	"net/netip"
	"slices"

	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// settle acts on a change in an endpoint's breaker.
func (p *Pool) settle(e *endpoint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.endpoints[e.address] != e {
		return
	}
	if news := p.review(e); len(news) > 0 {
		p.publish(news)
	}
}

// review brings the pool's record of an endpoint up to date, and returns what there is to announce.
func (p *Pool) review(e *endpoint) []spec.Circuit {
	state, since, trip, changed := e.news()
	circuit, out := p.ejected[e.address]
	switch {
	case !changed, state == spec.Closed && !out:
		return nil
	case state == spec.Closed:
		return []spec.Circuit{p.reinstate(e.address)}
	case !out && !p.hasRoomFor(e.address):
		// It stays, and starts afresh: when there is room it must be ejected for what it does then.
		e.reset(p.breakerRules())
		return nil
	case !out:
		circuit.CircuitID = spec.CircuitID{Service: p.service, Endpoint: e.address}
		circuit.Trip = spec.Trip{Time: uptime.Wall(trip.At), Rule: trip.Rule, Cause: trip.Cause}
	}
	circuit.State, circuit.Since = state, uptime.Wall(since)
	p.ejected[e.address] = circuit
	return []spec.Circuit{circuit}
}

func (p *Pool) reinstate(address netip.AddrPort) spec.Circuit {
	circuit := p.ejected[address]
	delete(p.ejected, address)
	circuit.State, circuit.Since = spec.Closed, uptime.Wall(uptime.Now())
	return circuit
}

func (p *Pool) isEjected(address netip.AddrPort) bool {
	_, out := p.ejected[address]
	return out
}

// room returns how many more of a set may be out: maxPercent of it, but at least one and never all.
func (p *Pool) room(set []netip.AddrPort) int {
	room := max(0, min(len(set)-1, max(1, len(set)*p.rules.MaxPercent/100)))
	for _, address := range set {
		if p.isEjected(address) {
			room--
		}
	}
	return room
}

func (p *Pool) hasRoomFor(address netip.AddrPort) bool {
	for _, set := range p.sets {
		if slices.Contains(set, address) && p.room(set) <= 0 {
			return false
		}
	}
	return true
}

// returnExcess puts endpoints back when a set or maxPercent has shrunk, the earliest ejected first.
func (p *Pool) returnExcess() (news []spec.Circuit) {
	for _, set := range p.sets {
		excess := -p.room(set)
		if excess <= 0 {
			continue
		}
		out := slices.DeleteFunc(slices.Clone(set), func(address netip.AddrPort) bool { return !p.isEjected(address) })
		slices.SortFunc(out, func(a, b netip.AddrPort) int { return p.ejected[a].Trip.Time.Compare(p.ejected[b].Trip.Time) })
		for _, address := range out[:excess] {
			p.endpoints[address].reset(p.breakerRules())
			news = append(news, p.reinstate(address))
		}
	}
	return news
}
