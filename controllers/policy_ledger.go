package controllers

import (
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/compile"
	"github.com/fusebox-operator/fusebox/internal/controlplane/status"
)

// ledger is what this leader remembers of each policy between passes.
type ledger struct {
	mu          sync.RWMutex
	byNamespace map[string]map[string]*ledgerEntry
}

// ledgerEntry is one policy's memory. Only that policy's own pass uses the fields that are not atomic.
type ledgerEntry struct {
	name types.NamespacedName
	uid  types.UID
	// generation is the last one compiled, and invalid is its fault.
	generation int64
	invalid    error
	lastWrite  time.Time
	events     status.EventBudget
	// forcedOpen is what the rule store was last told of the policy's override.
	forcedOpen bool
	// inherited is how many sidecars an earlier leader's status counted, until they are accounted for.
	inherited int32

	published atomic.Pointer[compile.Result]
	// watchesPods is set while the status depends on the pods of the policy's namespace.
	watchesPods atomic.Bool
}

// nextExpiry is when one of the policy's overrides next ends, if any does.
func (e *ledgerEntry) nextExpiry(now time.Time) time.Time {
	if published := e.published.Load(); published != nil {
		return published.Rules.NextExpiry(now)
	}
	return time.Time{}
}

func (l *ledger) get(name types.NamespacedName) *ledgerEntry {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.byNamespace[name.Namespace][name.Name]
}

func (l *ledger) add(policy *v1alpha1.CircuitBreakerPolicy) *ledgerEntry {
	entry := &ledgerEntry{name: client.ObjectKeyFromObject(policy), uid: policy.UID, events: status.EventBudget{}}
	if proxies := policy.Status.Proxies; proxies != nil {
		entry.inherited = proxies.Total + proxies.Disconnected
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byNamespace[policy.Namespace] == nil {
		l.byNamespace[policy.Namespace] = map[string]*ledgerEntry{}
	}
	l.byNamespace[policy.Namespace][policy.Name] = entry
	return entry
}

// remove forgets a policy, and returns what it had published, if anything.
func (l *ledger) remove(name types.NamespacedName) *compile.Result {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries := l.byNamespace[name.Namespace]
	entry := entries[name.Name]
	if entry == nil {
		return nil
	}
	delete(entries, name.Name)
	if len(entries) == 0 {
		delete(l.byNamespace, name.Namespace)
	}
	return entry.published.Load()
}

// names lists every policy, in force or not.
func (l *ledger) names() (names []types.NamespacedName) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, entries := range l.byNamespace {
		for _, entry := range entries {
			names = append(names, entry.name)
		}
	}
	return names
}

// eachPublished visits every policy that is in force. visit must not call the ledger.
func (l *ledger) eachPublished(visit func(*ledgerEntry, *compile.Result)) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, entries := range l.byNamespace {
		visitPublished(entries, visit)
	}
}

// eachIn is eachPublished for one namespace.
func (l *ledger) eachIn(namespace string, visit func(*ledgerEntry, *compile.Result)) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	visitPublished(l.byNamespace[namespace], visit)
}

func visitPublished(entries map[string]*ledgerEntry, visit func(*ledgerEntry, *compile.Result)) {
	for _, entry := range entries {
		if published := entry.published.Load(); published != nil {
			visit(entry, published)
		}
	}
}
