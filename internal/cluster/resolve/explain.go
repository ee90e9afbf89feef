package resolve

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Loss is why a policy that names a call's target does not apply to it. Bind, Hosts and guarding choose the winners;
// what is here only words their grounds.
type Loss struct {
	Policy string `json:"policy"`
	Why    string `json:"why"`
}

// ServiceLosses lists the Caller policies, but for the winner, that name a Service at a place.
func (x *Index) ServiceLosses(caller Caller, place Place, winner string) (losses []Loss) {
	pod, services := x.pods[place.Pod], x.servicesAt[place.IP]
	if pod != nil {
		services = x.servicesOf[pod]
	}
	for policy, covers := range x.naming(services, pod, place.Port) {
		loss := Loss{Policy: policy.Key()}
		switch {
		case policy.Server || policy.Key() == winner:
			continue
		case !policy.AppliesTo(caller):
			loss.Why = otherCallers(policy, caller)
		case !covers:
			loss.Why = otherPort(policy)
		default:
			loss.Why = beaten(policy, x.policies[winner], caller.Namespace)
		}
		losses = append(losses, loss)
	}
	return losses
}

// HostLosses lists the host policies, but for the winner, that match a name. The winner may be a Service's policy.
func (x *Index) HostLosses(caller Caller, name []byte, port uint16, winner string) (losses []Loss) {
	for _, policy := range x.policies {
		binding := spec.HostBinding{Host: policy.Target.Host, Port: policy.Target.Port.Number}
		loss, won := Loss{Policy: policy.Key()}, x.policies[winner]
		switch {
		case binding.Host == "*."+string(name) && policy.AppliesTo(caller):
			loss.Why = fmt.Sprintf("%s matches only the names below %s", binding.Host, name)
		case binding.Host == "" || !binding.Matches(name) || policy == won:
			continue
		case !policy.AppliesTo(caller):
			loss.Why = otherCallers(policy, caller)
		case !binding.Covers(port):
			loss.Why = otherPort(policy)
		case won == nil: // Hosts are sent in order, so one that is left out would have beaten none that is sent.
			loss.Why = "the pod has more host policies than a sidecar is sent"
		case won.Target.Host == "":
			loss.Why = fmt.Sprintf("a host policy applies only at an address with no policy of its own, and this one has %s", winner)
		default:
			loss.Why = beaten(policy, won, caller.Namespace)
		}
		losses = append(losses, loss)
	}
	return losses
}

// Arrival is one pod that a call may reach, and the Server policy that wins its port there, captured or not.
type Arrival struct {
	Pod    *Pod
	Port   uint16
	Policy string
	Losses []Loss
}

// Arrivals lists the pods behind a place, in order of name.
func (x *Index) Arrivals(place Place) (arrivals []Arrival) {
	if pod := x.pods[place.Pod]; pod != nil {
		return []Arrival{x.arrival(pod, place.Port)}
	}
	service := x.services[place.Service]
	if service == nil {
		return nil
	}
	for _, pod := range x.podsByName(service) {
		for _, port := range service.targetPorts(pod, Port{Number: place.Port}) {
			arrivals = append(arrivals, x.arrival(pod, port))
		}
	}
	return arrivals
}

func (x *Index) arrival(pod *Pod, port uint16) Arrival {
	arrival := Arrival{Pod: pod, Port: port}
	winner, _ := x.guarding(pod, port)
	if winner != nil {
		arrival.Policy = winner.Key()
	}
	for service := range x.servicesOf[pod] {
		for policy := range x.guards(service) {
			switch {
			case policy == winner:
			case x.naming(x.servicesOf[pod], pod, port)[policy]:
				arrival.Losses = append(arrival.Losses, Loss{policy.Key(), beaten(policy, winner, pod.Namespace)})
			default:
				arrival.Losses = append(arrival.Losses, Loss{policy.Key(), otherPort(policy)})
			}
		}
	}
	return arrival
}

// naming returns the policies that name any of the Services, and whether each covers a port of the pod or cluster IP.
func (x *Index) naming(services map[*Service]struct{}, pod *Pod, port uint16) map[*Policy]bool {
	covers := map[*Policy]bool{}
	for service := range services {
		for policy := range x.targeting[service.Namespace] {
			if policy.Names(service) {
				covers[policy] = covers[policy] || slices.ContainsFunc(service.portsAt(pod, port), policy.Target.Port.Includes)
			}
		}
	}
	return covers
}

func otherCallers(policy *Policy, caller Caller) string {
	if policy.Namespace != caller.Namespace {
		return "it is only for callers in namespace " + policy.Namespace
	}
	return fmt.Sprintf("its callerSelector (%s) does not match the pod", policy.Callers)
}

func otherPort(policy *Policy) string {
	return "it is only for port " + cmp.Or(policy.Target.Port.Name, strconv.Itoa(int(policy.Target.Port.Number)))
}

func beaten(loser, winner *Policy, callerNamespace string) string {
	for i, order := range rank(winner, loser, callerNamespace) {
		if order != 0 {
			return winner.Key() + " " + grounds[i]
		}
	}
	if winner.Created.Equal(loser.Created) {
		return winner.Key() + " is as specific and as old, and comes first by name"
	}
	return winner.Key() + " is as specific, and older"
}
