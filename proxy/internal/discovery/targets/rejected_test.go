package targets

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

// unusableEdits are the ways in which a sidecar can fail to use a policy, each as a replacement in its JSON.
var unusableEdits = map[string]struct{ from, to string }{
	"a value out of bounds":          {`"protocol":"Auto"`, `"protocol":"QUIC"`},
	"a field of another type":        {`"protocol":"Auto"`, `"protocol":{"name":"Auto"}`},
	"an access list of another type": {`"protocol":"Auto"`, `"access":["shop/web"]`},
	"an unknown version":             {`"version":1`, `"version":2`},
}

// lastGood is generation 1 of a policy with one route, charge.
func lastGood() spec.Policy {
	policy := spectest.Smallest()
	policy.UID, policy.Generation = "u", 1
	policy.Routes = []spec.Route{{Name: "charge", Matches: []spec.Match{{Path: "/charge"}}}}
	return policy
}

// overTheWire encodes and decodes rules, as the feed and the saved file do, with replacements in between.
func overTheWire(t *testing.T, rules spec.Rules, replacements ...string) (received spec.Rules) {
	t.Helper()
	text, err := json.Marshal(rules)
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(strings.NewReplacer(replacements...).Replace(string(text))), &received); err != nil {
		t.Fatal(err)
	}
	return received
}

// rejectingTable has lastGood in force, and is sent generations that it cannot use.
type rejectingTable struct {
	*Table
	t            *testing.T
	replacements []string
}

func forEachUnusableEdit(t *testing.T, test func(*testing.T, rejectingTable)) {
	for name, edit := range unusableEdits {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				table := rejectingTable{newTable(), t, []string{edit.from, edit.to}}
				go table.Run(t.Context())
				table.Apply(bind(lastGood(), false, 1))
				test(t, table)
			})
		})
	}
}

// reject sends generation 2, and returns the report on it.
func (r rejectingTable) reject(edit func(*spec.Policy), replacements ...string) spec.PolicyReport {
	r.t.Helper()
	policy := lastGood()
	policy.Generation = 2
	edit(&policy)
	r.Apply(overTheWire(r.t, bind(policy, false, 1), slices.Concat(r.replacements, replacements)...))
	reports := r.Report().Policies
	report := reports[slices.IndexFunc(reports, func(report spec.PolicyReport) bool { return report.Name == policy.Name })]
	check(r.t, report.Rejected != "" && report.Generation < 2, "the edit was not rejected")
	return report
}

func (r rejectingTable) inForce() spec.Policy { return r.Rules().Policies[0] }

func bypassed(table *Table) bool { return targetAt(table, 1, "").Handler().Passive() }

func unchanged(*spec.Policy) {}

func TestTheClusterBypassActsDespiteARejectedEdit(t *testing.T) {
	forEachUnusableEdit(t, func(t *testing.T, table rejectingTable) {
		target := targetAt(table.Table, 1, "")
		bypass := &spec.Override{State: spec.Bypass, Reason: "INC-7", Until: time.Now().Add(time.Hour).UTC()}
		withBypass := func(p *spec.Policy) { p.ClusterBypass = bypass }

		table.reject(unchanged)
		check(t, !bypassed(table.Table), "a rejected edit alone turned the rules off")
		report := table.reject(withBypass)
		check(t, bypassed(table.Table), "the bypass does not act")
		check(t, report.Bypass == bypass.Fingerprint(), "the bypass is not reported")

		restarted := newTable()
		restarted.Apply(overTheWire(t, table.Rules()))
		check(t, bypassed(restarted) && restarted.Report().Policies[0].Bypass == report.Bypass, "a restart forgets the bypass")

		report = table.reject(unchanged)
		check(t, !bypassed(table.Table) && report.Bypass == 0, "the bypass outlasts being lifted")

		table.reject(withBypass)
		time.Sleep(time.Until(bypass.Until) - time.Second)
		check(t, bypassed(table.Table), "the bypass ended early")
		check(t, targetAt(table.Table, 1, "") == target, "the circuit was replaced")
		time.Sleep(time.Second)
		synctest.Wait()
		check(t, !bypassed(table.Table), "the bypass outlasts its end")
	})
}

func TestTheClusterBypassReachesRulesThatStandInForARejectedPolicy(t *testing.T) {
	for name, replace := range map[string]func(*spec.Policy){
		"made again": func(p *spec.Policy) { p.UID = "another" },
		"outranked":  func(p *spec.Policy) { p.Name = "shop/successor" },
	} {
		t.Run(name, func(t *testing.T) {
			forEachUnusableEdit(t, func(t *testing.T, table rejectingTable) {
				table.reject(func(p *spec.Policy) {
					replace(p)
					p.ClusterBypass = &spec.Override{State: spec.Bypass}
				})
				check(t, bypassed(table.Table), "the bypass does not act")
				table.reject(replace)
				check(t, !bypassed(table.Table), "the bypass outlasts being lifted")
			})
		})
	}
}

func TestAPolicysOverridesActDespiteARejectedEdit(t *testing.T) {
	forEachUnusableEdit(t, func(t *testing.T, table rejectingTable) {
		for _, state := range []spec.OverrideState{spec.ForceOpen, spec.ForceClosed, spec.Bypass} {
			report := table.reject(func(p *spec.Policy) { p.Override = &spec.Override{State: state} })
			check(t, table.inForce().Override.State == state && report.OverridesGeneration == 2, string(state)+" is not in force")
			check(t, bypassed(table.Table) == (state == spec.Bypass), string(state)+" has not reached the calls")
		}

		report := table.reject(func(p *spec.Policy) {
			p.Routes[0].Override = &spec.Override{State: spec.ForceOpen}
			p.Routes = append(p.Routes, p.Routes[0])
			p.Routes[1].Name = "refund"
		})
		rules := table.inForce()
		check(t, rules.Override == nil && !bypassed(table.Table), "the policy's override outlasts a resume")
		check(t, len(rules.Routes) == 1 && rules.Routes[0].Override.State == spec.ForceOpen, "the route's override is not in force")
		check(t, slices.Equal(report.MissingRoutes, []string{"refund"}), "an override on a new route is reported as obeyed")

		table.reject(unchanged)
		check(t, table.inForce().Routes[0].Override == nil, "the route's override outlasts a resume")
	})
}

func TestAnOverrideThatCannotBeUsedLeavesTheLastOneButNotTheBypass(t *testing.T) {
	for name, fault := range map[string]struct{ from, to string }{
		"an unknown state": {`{"state":"Open"}`, `{"state":"Drain"}`},
		"another type":     {`{"state":"Open"}`, `"Open"`},
		"another mode":     {`"generation":2`, `"generation":2,"observe":true`},
	} {
		t.Run(name, func(t *testing.T) {
			forEachUnusableEdit(t, func(t *testing.T, table rejectingTable) {
				table.reject(func(p *spec.Policy) { p.Override = &spec.Override{State: spec.ForceClosed} })
				report := table.reject(func(p *spec.Policy) {
					p.Override, p.ClusterBypass = &spec.Override{State: spec.ForceOpen}, &spec.Override{State: spec.Bypass}
				}, fault.from, fault.to)
				check(t, table.inForce().Override.State == spec.ForceClosed, "the last override has gone")
				check(t, report.OverridesGeneration == 0, "the new override is reported as obeyed")
				check(t, bypassed(table.Table), "the bypass does not act")
			})
		})
	}
}
