// Package controllers holds the policy reconciler. It compiles each CircuitBreakerPolicy and publishes
// it to the rule store, then gathers facts, lets package status decide, and writes the status once.
//
// Publishing comes first and never waits, so no limit on status writes can delay a policy. The other
// controllers, and the pure packages that this one uses, are in the folders below.
package controllers

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster"
	"github.com/fusebox-operator/fusebox/internal/compile"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/internal/controlplane/status"
)

// +kubebuilder:rbac:groups=fusebox.dev,resources=circuitbreakerpolicies,verbs=get;list;watch
// +kubebuilder:rbac:groups=fusebox.dev,resources=circuitbreakerpolicies/status,verbs=update
// +kubebuilder:rbac:groups="",resources=pods;services,verbs=list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

type policyReconciler struct {
	client  client.Client
	events  events.EventRecorder
	rules   *cluster.Store
	reports *reports.Store
	line    *writeLine
	ledger  *ledger
	pods    *podTable
	queue   policyQueue
}

// Reconcile publishes one policy and brings its status up to date.
func (r *policyReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var policy v1alpha1.CircuitBreakerPolicy
	// Most passes write nothing, so they share the cache's copy.
	err := r.client.Get(ctx, request.NamespacedName, &policy, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		r.rules.Withdraw(request.NamespacedName)
		r.line.leave(request.NamespacedName)
		r.wakeRivals(r.ledger.remove(request.NamespacedName))
		return reconcile.Result{}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	now := time.Now()
	entry := r.publish(&policy, now)

	if !r.rules.Loaded() {
		// A new leader would otherwise write that the bypass has ended, or that a Server policy has no pods.
		return reconcile.Result{RequeueAfter: loadPoll}, nil
	}
	if pause := entry.lastWrite.Add(status.MinWriteInterval).Sub(now); pause > 0 {
		return reconcile.Result{RequeueAfter: pause}, nil
	}
	if r.line.waitsUrgently(entry.name) {
		return reconcile.Result{RequeueAfter: sooner(0, entry.nextExpiry(now))}, nil
	}
	sidecars := r.sidecars(entry)
	if r.awaitsReturn(&policy.Status, entry, sidecars, now) {
		return reconcile.Result{RequeueAfter: returnPoll}, nil
	}
	facts, recheck, err := r.gather(ctx, &policy, entry, sidecars, now)
	if err != nil {
		return reconcile.Result{}, err
	}

	recheck = sooner(recheck, entry.nextExpiry(now))
	if cluster := facts.Bypass.Override; cluster.InForce(now) {
		recheck = sooner(recheck, cluster.Until)
	}

	decision := status.Decide(facts, now)
	if equality.Semantic.DeepEqual(decision.Status, policy.Status) {
		r.line.leave(entry.name)
	} else if r.line.admit(entry.name, decision.Urgent) {
		// The write comes back through the watch, and that pass sets the next recheck.
		return reconcile.Result{}, r.write(ctx, &policy, entry, &decision)
	}
	return reconcile.Result{RequeueAfter: recheck}, nil
}

// sooner shortens a wait, of which 0 is endless, so that it ends by a deadline, if there is one.
func sooner(pause time.Duration, deadline time.Time) time.Duration {
	if deadline.IsZero() {
		return pause
	}
	left := max(time.Until(deadline), time.Millisecond)
	return min(cmp.Or(pause, left), left)
}

// publish puts the policy's latest generation in force, or leaves the last good one if it is invalid.
func (r *policyReconciler) publish(policy *v1alpha1.CircuitBreakerPolicy, now time.Time) *ledgerEntry {
	name := client.ObjectKeyFromObject(policy)
	entry := r.ledger.get(name)
	if entry == nil || entry.uid != policy.UID {
		r.wakeRivals(r.ledger.remove(name))
		entry = r.ledger.add(policy)
	}
	previous := entry.published.Load()
	compiled := previous
	if entry.generation != policy.Generation {
		var latest *compile.Result
		latest, entry.invalid = compile.Policy(policy)
		entry.generation = policy.Generation
		if compiled = cmp.Or(latest, previous); compiled == nil {
			compiled = compile.Restore(policy)
		}
	}
	if compiled == nil {
		r.rules.Withdraw(name)
		return entry
	}

	// Sidecars end an override by themselves. This takes the policy back from those that had it only for that.
	match := compiled.Match
	match.ForcedOpen = match.ForcedOpen && compiled.Rules.Override.InForce(now)
	if compiled != previous || match.ForcedOpen != entry.forcedOpen {
		r.rules.Publish(match, compiled.Rules)
		entry.forcedOpen = match.ForcedOpen
		entry.published.Store(compiled)
		r.wakeRivals(previous)
		r.wakeRivals(compiled)
	}
	return entry
}

// write updates under the resource version that the decision read, so that a stale cache can
// neither undo a newer status nor repeat an Event.
func (r *policyReconciler) write(ctx context.Context, policy *v1alpha1.CircuitBreakerPolicy, entry *ledgerEntry, decision *status.Decision) error {
	from := policy.Status.State
	policy.Status = decision.Status
	policy = policy.DeepCopy() // The answer is decoded into it.
	err := r.client.Status().Update(ctx, policy)
	noteWrite(ctx, from, policy, err)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil // The watch is about to deliver whatever changed.
	}
	entry.lastWrite = time.Now()
	if err != nil {
		return fmt.Errorf("writing status: %w", err)
	}
	for _, event := range decision.Events {
		if entry.events.Spend(entry.lastWrite, event.Reason) {
			r.events.Eventf(policy, nil, event.Type, event.Reason, "UpdateStatus", "%s", event.Message)
		}
	}
	return nil
}
