package feed

import (
	"iter"
	"net/netip"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/internal/cluster"
	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
)

// hub finds the streams that a change concerns, without looking at any other.
type hub struct {
	mu          sync.Mutex
	byPod       map[types.UID]*member
	byNamespace resolve.MultiMap[string, *member]
	byTopic     resolve.MultiMap[topic, *member]
}

// topic is an address that a sidecar dials or, if client is set, one that it is called from.
type topic struct {
	ip     netip.Addr
	client bool
}

// member is one stream's place in the hub.
type member struct {
	pod reports.Pod
	// rouse says that stale is not empty, and evict ends the stream. Neither may block.
	rouse, evict func()
	// The hub's lock guards these two.
	topics map[topic]struct{}
	stale  staleness
}

// staleness is what a stream must look up again. It can be no larger than the stream's topics.
type staleness struct {
	// everything is every rule, but no client's identity.
	everything, hosts, inbound bool
	topics                     map[topic]struct{}
}

func newHub() *hub {
	return &hub{byPod: map[types.UID]*member{}}
}

// join adds a pod's stream and evicts its last one, so there are never more streams than pods.
func (h *hub) join(pod reports.Pod, rouse, evict func()) *member {
	m := &member{pod: pod, rouse: rouse, evict: evict, topics: map[topic]struct{}{}}
	h.mu.Lock()
	defer h.mu.Unlock()
	if last := h.byPod[pod.UID]; last != nil {
		last.evict()
	}
	h.byPod[pod.UID] = m
	h.byNamespace.Add(pod.Namespace, m)
	return m
}

func (h *hub) leave(m *member) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byPod[m.pod.UID] == m {
		delete(h.byPod, m.pod.UID)
	}
	h.byNamespace.Remove(m.pod.Namespace, m)
	for t := range m.topics {
		h.byTopic.Remove(t, m)
	}
}

func (h *hub) watch(m *member, t topic) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m.topics[t] = struct{}{}
	h.byTopic.Add(t, m)
}

func (h *hub) unwatch(m *member, t topic) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(m.topics, t)
	delete(m.stale.topics, t)
	h.byTopic.Remove(t, m)
}

// mark notes a change with each stream that it concerns, and waits for none of them.
func (h *hub) mark(change cluster.Change) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, ip := range change.IPs {
		h.markTopic(topic{ip: ip})
	}
	for _, ip := range change.Clients {
		h.markTopic(topic{ip: ip, client: true})
	}
	for _, namespace := range change.HostsIn {
		for m := range h.byNamespace[namespace] {
			m.stale.hosts = true
			m.rouse()
		}
	}
	for _, pod := range change.Servers {
		if m := h.byPod[pod]; m != nil {
			m.stale.inbound = true
			m.rouse()
		}
	}
	if m := h.byPod[change.Caller]; m != nil {
		m.stale.everything = true
		m.rouse()
	}
	if change.Bypass {
		for _, m := range h.byPod {
			m.stale.everything = true
			m.rouse()
		}
	}
}

func (h *hub) markTopic(t topic) {
	for m := range h.byTopic[t] {
		if m.stale.topics == nil {
			m.stale.topics = map[topic]struct{}{}
		}
		m.stale.topics[t] = struct{}{}
		m.rouse()
	}
}

// takeStale returns and clears what has been marked for a stream.
func (h *hub) takeStale(m *member) staleness {
	h.mu.Lock()
	defer h.mu.Unlock()
	stale := m.stale
	m.stale = staleness{}
	return stale
}

// ips returns the stale addresses of one kind.
func (s staleness) ips(client bool) iter.Seq[netip.Addr] {
	return func(yield func(netip.Addr) bool) {
		for t := range s.topics {
			if t.client == client && !yield(t.ip) {
				return
			}
		}
	}
}
