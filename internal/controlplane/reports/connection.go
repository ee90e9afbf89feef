package reports

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Connection is one stream's right to speak for its pod. It lapses when the pod connects again or
// is forgotten, so the late end of an old stream cannot undo a new one. One goroutine uses it.
type Connection struct {
	store    *Store
	pod      Pod
	scope    Scope
	admitted []spec.PolicyReport
	reported bool
	// owners holds the policies of admitted that were sent to force a Service open.
	owners []*spec.Policy
	// The store's lock guards these two.
	release string
	unbound func() []netip.AddrPort
}

// Connect starts a pod's connection. What the store knew of the pod stands until the first Report,
// so that an open circuit does not look closed for the length of a reconnect.
func (s *Store) Connect(pod Pod) *Connection {
	c := &Connection{store: s, pod: pod}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connections[pod.UID] = c
	return c
}

// Bind replaces what the sidecar may report on. The connection keeps scope.
func (c *Connection) Bind(scope Scope) {
	c.scope = scope
	if c.reported {
		c.publish(c.admitted)
	}
}

// Report replaces the sidecar's state with the part of report that is within its scope.
func (c *Connection) Report(report spec.Report) {
	c.reported = true
	c.publish(report.Policies)
}

func (c *Connection) publish(reports []spec.PolicyReport) {
	next := make(standings, len(c.scope))
	for policy, grant := range c.scope {
		next[policy] = &Standing{Sidecar{Pod: c.pod, Connected: true, Owner: grant.owner}, grant}
	}
	c.keepOwners(next, reports)
	c.admitted, c.owners = nil, nil
	for _, report := range reports {
		standing := next[parseName(report.Name)]
		if standing == nil || standing.grant.policy.UID != report.UID || standing.Report.Name != "" {
			continue
		}
		standing.Report = standing.grant.admit(report)
		c.admitted = append(c.admitted, standing.Report)
		if standing.grant.forces {
			c.owners = append(c.owners, standing.grant.policy)
		}
	}
	c.whileCurrent(func() {
		c.store.connected[c.pod.UID] = struct{}{}
		c.store.replace(c.pod.UID, next)
	})
}

// keepOwners gives a standing, with no target, to each owner's policy that was taken back and is still reported.
// The sidecar refuses calls until it drops that, so the end of the override must not look delivered before then.
func (c *Connection) keepOwners(next standings, reports []spec.PolicyReport) {
	for _, owner := range c.owners {
		name := parseName(owner.Name)
		if next[name] == nil && slices.ContainsFunc(reports, func(r spec.PolicyReport) bool { return r.Name == owner.Name && r.UID == owner.UID }) {
			next[name] = &Standing{Sidecar{Pod: c.pod, Connected: true}, &grant{policy: owner, forces: true}}
		}
	}
}

// Lose marks the sidecar as silent: it may well be enforcing still, but nobody can tell.
func (c *Connection) Lose() {
	c.whileCurrent(func() {
		delete(c.store.connections, c.pod.UID)
		delete(c.store.connected, c.pod.UID)
		silent := standings{}
		for policy, standing := range c.store.byPod[c.pod.UID] {
			silent[policy] = new(*standing)
			silent[policy].Connected = false
		}
		c.store.replace(c.pod.UID, silent)
	})
}

// Leave drops a sidecar that said goodbye.
func (c *Connection) Leave() {
	c.whileCurrent(func() { c.store.forget(c.pod.UID) })
}

func (c *Connection) whileCurrent(change func()) {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	if c.store.connections[c.pod.UID] == c {
		change()
	}
}

// ExpectedUntil is the store's.
func (c *Connection) ExpectedUntil() time.Time { return c.store.ExpectedUntil() }
