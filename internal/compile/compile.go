// Package compile turns a CircuitBreakerPolicy into the rules that a sidecar enforces and the match
// that says where. It does no I/O, and it is the only place that knows the defaults.
//
// It does not rely on the CRD's validation, because a stored policy may have been admitted by
// another release's CRD.
package compile

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Result is a compiled policy.
type Result struct {
	// Rules passes spec.Policy.Validate.
	Rules spec.Policy
	Match resolve.Policy
	// Source is the spec as JSON, for Restore. It holds a key's values only as hashes.
	Source string
}

// MaxPolicyBytes bounds a policy's spec, and its rules, as JSON. One message of the feed must hold two policies, a caller's
// own and the Service owner's, beside the addresses that the operator adds.
const MaxPolicyBytes = spec.MaxMessageBytes / 4

// Faults is the error of a policy that cannot be compiled. Each starts with its field's path within the spec.
type Faults []string

func (f Faults) Error() string { return strings.Join(f, "; ") }

// Policy compiles a policy. Its error is one line that names each faulty field with its cure.
func Policy(policy *v1alpha1.CircuitBreakerPolicy) (*Result, error) { return compile(policy, false) }

func compile(policy *v1alpha1.CircuitBreakerPolicy, restoring bool) (*Result, error) {
	in := &policy.Spec
	c := compiler{namespace: policy.Namespace, restoring: restoring, faults: new([]string)}
	c.server = c.choice("enforceAt", in.EnforceAt, v1alpha1.EnforceAtCaller, v1alpha1.EnforceAtServer)
	result := &Result{
		Match: c.match(policy),
		Rules: spec.Policy{
			Version:        spec.Version,
			Name:           policy.Namespace + "/" + policy.Name,
			UID:            string(policy.UID),
			Generation:     policy.Generation,
			Protocol:       protocol(in.Target.Protocol),
			Observe:        c.choice("mode", in.Mode, v1alpha1.ModeEnforce, v1alpha1.ModeObserve),
			ConnectTimeout: c.duration("connectTimeout", in.ConnectTimeout, 3*time.Second),
			Ejection:       c.ejection(in.Ejection),
			Server:         c.server,
			Access:         c.access(in.Access),
			Overload:       c.overload(in.Overload),
			RuleSet:        c.policyRules(in.Rules),
			Routes:         c.routes(in.Routes),
		},
	}
	faults := *c.faults
	if err := result.Rules.Validate(); err != nil {
		faults = append(faults, strings.Split(err.Error(), "\n")...)
	}
	if len(faults) > 0 {
		return nil, Faults(faults)
	}
	rules, rulesErr := json.Marshal(result.Rules)
	source, sourceErr := sourceOf(in, &result.Rules)
	if err := errors.Join(rulesErr, sourceErr); err != nil {
		return nil, err
	}
	if size := max(len(rules), len(source)); size > MaxPolicyBytes {
		return nil, fmt.Errorf("routes: the policy takes %d bytes as JSON, and the limit is %d: shorten the fallback responses, matches and rate limits, "+
			"or write blocks that routes repeat once, on the policy", size, MaxPolicyBytes)
	}
	result.Source = string(source)
	return result, nil
}

// Restore compiles the last good spec that a policy's status holds. It returns nil if there is none that this release can use.
func Restore(policy *v1alpha1.CircuitBreakerPolicy) *Result {
	lastGood := policy.Status.LastGood
	if lastGood == nil {
		return nil
	}
	earlier := v1alpha1.CircuitBreakerPolicy{ObjectMeta: policy.ObjectMeta}
	earlier.Generation = lastGood.Generation
	if json.Unmarshal([]byte(lastGood.Spec), &earlier.Spec) != nil {
		return nil
	}
	restored, err := compile(&earlier, true)
	if err != nil {
		return nil
	}
	return restored
}

func protocol(written string) spec.Protocol {
	if written == "" {
		return spec.ProtocolAuto
	}
	return spec.Protocol(written)
}
