package targets

import (
	"net/netip"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter/breaker"
	"github.com/fusebox-operator/fusebox/proxy/internal/pipeline"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Target is one Service, pod or host under one policy.
type Target = pipeline.Target

// policy is one policy with its targets. All but byHost is guarded by the table's lock.
type policy struct {
	// rules and effective policy are nil if no generation could be used.
	rules     *spec.Policy
	blueprint *pipeline.EffectivePolicy
	// expiry is when an override ends and so outdates the effective policy, or zero.
	expiry time.Time
	// rejected is why the newest rules are not in force, and rejectedUID whose they were.
	rejected, rejectedUID string
	// rejectedAccess is set if what was rejected would have enforced an access rule.
	rejectedAccess bool
	group          *breaker.PolicyBreakers
	targets        map[spec.CircuitID]*Target
	pools          map[string]*pipeline.ServiceState
	byHost         atomic.Pointer[map[string]*Target]
}

func (t *Table) setPolicy(rules *spec.Policy) {
	p := t.policies[rules.Name]
	if p != nil && reflect.DeepEqual(p.rules, rules) {
		p.rejected = ""
		return // A policy comes again with each address that is bound to it.
	}
	err := rules.Validate()
	if p == nil || err == nil && p.rules != nil && p.rules.UID != rules.UID {
		if p != nil {
			p.close()
		}
		p = &policy{
			group:   breaker.NewPolicyBreakers(rules.Name, t.circuitChanged),
			targets: map[spec.CircuitID]*Target{}, pools: map[string]*pipeline.ServiceState{},
		}
		p.indexHosts()
		t.policies[rules.Name] = p
	}
	if err != nil {
		if p.rejected != err.Error() {
			t.log.Error("a policy cannot be used, so its last good rules stay in force", "policy", rules.Name, "error", err)
		}
		p.rejected, p.rejectedUID, p.rejectedAccess = err.Error(), rules.UID, rules.Access != nil && !rules.Observe
		return
	}
	if len(rules.Unknown) > 0 {
		t.log.Warn("this sidecar is too old for some of a policy's fields, and enforces the rest", "policy", rules.Name, "fields", rules.Unknown)
	}
	p.rules, p.rejected = rules, ""
	t.rebuild(p, time.Now())
}

func (t *Table) rebuild(p *policy, now time.Time) {
	p.blueprint, p.expiry = pipeline.NewEffectivePolicy(p.rules, now, p.blueprint, t.common), p.rules.NextExpiry(now)
	for _, pools := range p.pools {
		pools.Use(p.blueprint)
	}
	for _, target := range p.targets {
		target.Use(p.blueprint)
	}
}

func (p *policy) usable() bool { return p != nil && p.rules != nil }

func (p *policy) forcedOpen(now time.Time) bool {
	if !p.usable() {
		return false
	}
	override := p.rules.OverrideAt(now)
	return override != nil && override.State == spec.ForceOpen
}

func (p *policy) close() {
	p.keepOnly(nil)
	p.blueprint.Close()
}

func (p *policy) target(id spec.CircuitID) *Target {
	if p.targets[id] == nil {
		name := id.Service + id.Host
		if p.pools[name] == nil {
			p.pools[name] = pipeline.NewServiceState(p.rules.Name, name, p.group)
			p.pools[name].Use(p.blueprint)
		}
		p.targets[id] = pipeline.NewTarget(id, p.blueprint, p.group, p.pools[name])
	}
	return p.targets[id]
}

func (p *policy) keepOnly(inUse map[*Target]bool) {
	before, drawnOn := len(p.targets), map[*pipeline.ServiceState]bool{}
	for id, target := range p.targets {
		if inUse[target] {
			drawnOn[target.ServiceState()] = true
		} else {
			target.Retire()
			delete(p.targets, id)
		}
	}
	if len(p.targets) == before {
		return
	}
	for name, pools := range p.pools {
		if !drawnOn[pools] {
			pools.Close()
			delete(p.pools, name)
		}
	}
	p.indexHosts()
}

// endpoints holds, for each Service's pools, where each of its addresses leads.
type endpoints map[*pipeline.ServiceState]map[netip.AddrPort][]netip.AddrPort

func (p *policy) report() spec.PolicyReport {
	report := p.group.Report()
	report.Rejected = p.rejected
	if p.rules != nil {
		report.UID, report.Generation, report.Unknown = p.rules.UID, p.rules.Generation, strings.Join(p.rules.Unknown, ", ")
		report.Bypass = p.rules.ClusterBypass.Fingerprint()
	}
	if p.rejected != "" && report.UID != p.rejectedUID {
		// The operator heeds only a report on the policy that it sent.
		return spec.PolicyReport{Name: report.Name, UID: p.rejectedUID, Rejected: p.rejected}
	}
	for _, pools := range p.pools {
		report.Ejected = append(report.Ejected, pools.Ejected()...)
	}
	report.Ejected = breaker.Worst(report.Ejected)
	return report
}
