package resolve

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Place is where a call goes.
type Place struct {
	// IP is invalid for a name that only a resolver outside the cluster could answer.
	IP   netip.Addr `json:"ip,omitzero"`
	Port uint16     `json:"port"`
	// Service or Pod, as "namespace/name", is whose address that is.
	Service string `json:"service,omitempty"`
	Pod     string `json:"pod,omitempty"`
	// Among counts the pods that a headless Service's name stands for, of which Pod is the first.
	Among int `json:"among,omitempty"`
}

// Locate answers a name in lower case as the cluster's DNS would for a pod of the namespace, or takes an IP as it is.
func (x *Index) Locate(namespace, host string, port uint16) (Place, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return x.placeAt(ip.Unmap(), port)
	}
	labels := strings.Split(strings.TrimSuffix(host, "."), ".")
	if ip := dashedIP(labels[0]); ip.IsValid() && len(labels) > 3 && labels[2] == "pod" {
		return x.placeAt(ip, port)
	}
	// Whatever follows "svc" is the cluster's domain.
	for _, at := range []int{2, 3} {
		if len(labels) > at && labels[at] == "svc" {
			place, found, err := x.lookUp(labels[:at], port)
			if !found {
				err = cmp.Or(err, missingService(labels[at-1], labels[at-2]))
			}
			return place, err
		}
	}
	var nearMiss error
	if !strings.HasSuffix(host, ".") {
		for _, name := range [][]string{append(slices.Clone(labels), namespace), labels} {
			place, found, err := x.lookUp(name, port)
			if found {
				return place, err
			}
			nearMiss = cmp.Or(nearMiss, err)
		}
	}
	switch {
	case host == "localhost":
		return Place{IP: netip.AddrFrom4([4]byte{127, 0, 0, 1}), Port: port}, nil
	case len(labels) == 1:
		nearMiss = cmp.Or(nearMiss, missingService(namespace, labels[0]))
	}
	return Place{Port: port}, nearMiss
}

func missingService(namespace, name string) error {
	return fmt.Errorf("there is no Service %q in namespace %q: check the name, or give the IP that it resolves to with --address",
		name, namespace)
}

// lookUp takes "service.namespace" or "pod.service.namespace". A name that is not found has an error if its Service is there.
func (x *Index) lookUp(labels []string, port uint16) (place Place, found bool, err error) {
	if len(labels) != 2 && len(labels) != 3 {
		return place, false, nil
	}
	service := x.services[labels[len(labels)-1]+"/"+labels[len(labels)-2]]
	switch {
	case service == nil:
		return place, false, nil
	case len(labels) == 2 && len(service.ClusterIPs) > 0:
		place, err = x.placeAt(service.ClusterIPs[0], port)
		return place, true, err
	case len(service.Selector) == 0: // An ExternalName, or endpoints that someone wrote.
		return Place{Port: port}, len(labels) == 2, nil
	}
	pods := slices.DeleteFunc(x.podsByName(service), func(pod *Pod) bool {
		namesAnother := len(labels) == 3 && pod.Name != labels[0] && !slices.Contains(pod.IPs, dashedIP(labels[0]))
		return len(pod.IPs) == 0 || namesAnother
	})
	if len(pods) == 0 {
		return place, false, fmt.Errorf("%s names no pod that has an address: check the pods of Service %s, or give --address",
			strings.Join(labels, "."), service.Key())
	}
	slices.SortStableFunc(pods, func(a, b *Pod) int { return trueFirst(a.Ready, b.Ready) })
	place, err = x.placeAt(pods[0].IPs[0], port)
	place.Among = len(pods)
	return place, true, err
}

func (x *Index) placeAt(ip netip.Addr, port uint16) (Place, error) {
	place := Place{IP: ip, Port: port}
	for service := range x.servicesAt[ip] {
		if place.Service = service.Key(); len(service.portsAt(nil, port)) > 0 {
			return place, nil
		}
		var numbers []string
		for _, port := range service.Ports {
			numbers = append(numbers, strconv.Itoa(int(port.Number)))
		}
		return place, fmt.Errorf("the Service %s has no TCP port %d: write one of its own in the URL (%s)",
			service.Key(), port, cmp.Or(strings.Join(numbers, ", "), "it has none"))
	}
	if pod := x.PodAt(ip); pod != nil {
		place.Pod = pod.Key()
	}
	return place, nil
}

func (x *Index) podsByName(service *Service) []*Pod {
	return slices.SortedFunc(maps.Keys(x.podsOf[service]), func(a, b *Pod) int { return cmp.Compare(a.Name, b.Name) })
}

// dashedIP reads "10-0-0-1" or "fd00--1", or returns the invalid address.
func dashedIP(label string) netip.Addr {
	ip, err := netip.ParseAddr(strings.ReplaceAll(label, "-", "."))
	if err != nil {
		ip, _ = netip.ParseAddr(strings.ReplaceAll(label, "-", ":"))
	}
	return ip
}
