package cluster

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Change says which of the store's answers may now differ.
type Change struct {
	resolve.Change
	// Caller is a pod that appeared, was relabelled or ended, if any did. All of its answers may differ.
	Caller types.UID
	// Bypass says that the cluster-wide bypass changed, and with it every policy.
	Bypass bool

	// CallersIn is the namespace of a pod that appeared, ended, or changed in its labels, its sidecar or what it captures.
	// Uncaptured says that the pod is, or was, one of UncapturedCallers.
	CallersIn  string
	Uncaptured bool
	// ServiceUsers are the policies that target, or fall back to, a Service that changed.
	ServiceUsers []types.NamespacedName
}

func (c *Change) empty() bool {
	noPod := c.Caller == "" && c.CallersIn == ""
	return c.Change.Empty() && noPod && !c.Bypass && len(c.ServiceUsers) == 0
}

// Store holds the published policies and all that they can target. It is safe for concurrent use.
type Store struct {
	mu        sync.RWMutex
	index     *resolve.Index
	published map[string]*publication
	// fallbackUsers holds, by a Service's key, the keys of the published policies that fall back to it.
	fallbackUsers resolve.MultiMap[string, string]
	// ipExpiries holds a timer for each pod that is being deleted.
	ipExpiries map[types.UID]*time.Timer
	bypass     Bypass
	listeners  []func(Change)

	// decided holds the policies published or withdrawn so far. It is nil once awaitPolicies is done with it.
	decided  map[string]struct{}
	decision chan struct{}
}

// NewStore returns an empty store.
func NewStore() *Store {
	return &Store{
		index:      resolve.NewIndex(),
		published:  map[string]*publication{},
		ipExpiries: map[types.UID]*time.Timer{},
		decided:    map[string]struct{}{},
		decision:   make(chan struct{}, 1),
	}
}

// OnChange has listener called after each change, outside the store's lock. It must not block.
func (s *Store) OnChange(listener func(Change)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, listener)
}

// Publish puts a policy in force for the calls that match covers. Publishing it again unchanged costs nothing.
func (s *Store) Publish(match resolve.Policy, rules spec.Policy) {
	s.update(func() Change {
		s.decide(match.Key())
		return s.publish(match, rules)
	})
}

// Withdraw takes a policy out of force, or records that it has none to be in.
func (s *Store) Withdraw(policy types.NamespacedName) {
	s.update(func() Change {
		s.decide(policy.String())
		s.unpublish(policy.String())
		return Change{Change: s.index.DeletePolicy(policy.String())}
	})
}

func (s *Store) decide(key string) {
	if s.decided == nil {
		return
	}
	s.decided[key] = struct{}{}
	select {
	case s.decision <- struct{}{}:
	default:
	}
}

// awaitPolicies returns once each of the policies has been published or withdrawn. Before that, the store
// would answer "no policy" where there is one, and sidecars would drop their rules.
func (s *Store) awaitPolicies(ctx context.Context, policies []types.NamespacedName) error {
	for _, policy := range policies {
		for !s.isDecided(policy) {
			select {
			case <-s.decision:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.decided = nil
	return nil
}

func (s *Store) isDecided(policy types.NamespacedName) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	_, decided := s.decided[policy.String()]
	return decided
}

func (s *Store) update(apply func() Change) {
	s.mu.Lock()
	change := apply()
	listeners := s.listeners
	s.mu.Unlock()
	if change.empty() {
		return
	}
	for _, listener := range listeners {
		listener(change)
	}
}
