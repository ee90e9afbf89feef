package compile

import (
	"cmp"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// serverTarget keeps a Server policy to the pods of its own namespace, and to all of their clients.
func (c *compiler) serverTarget(in *v1alpha1.PolicySpec) {
	if in.Target.Host != "" {
		c.fault("target.host", "enforceAt: Server needs the target's own pods: target a Service or remove enforceAt")
	}
	if cmp.Or(in.Target.Namespace, c.namespace) != c.namespace {
		c.fault("target.namespace", "enforceAt: Server is for Services of the policy's own namespace: create the policy beside the Service")
	}
	if in.CallerSelector != nil {
		c.fault("callerSelector", "enforceAt: Server binds every client: name callers in access or in a rate limit's callers")
	}
}

func (c *compiler) access(in *v1alpha1.Access) *spec.Access {
	switch {
	case in == nil:
		return nil
	case (in.Allow == nil) == (in.Deny == nil):
		c.fault("access", "set exactly one of allow and deny")
		return nil
	case in.Deny != nil:
		return &spec.Access{Deny: true, Callers: c.callers("access.deny", in.Deny)}
	default:
		return &spec.Access{Callers: c.callers("access.allow", in.Allow)}
	}
}

func (c *compiler) callers(field string, in []v1alpha1.Caller) (out spec.CallerMatches) {
	for i, caller := range in {
		if caller == (v1alpha1.Caller{}) {
			c.fault(spec.ItemPath(field, i), "this names nobody: set namespace, serviceAccount or both")
		}
		out = append(out, spec.Caller{Namespace: cmp.Or(caller.Namespace, c.namespace), ServiceAccount: caller.ServiceAccount})
	}
	return out
}

func (c *compiler) overload(in *v1alpha1.Overload) *spec.Overload {
	if in == nil {
		return nil
	}
	return &spec.Overload{
		MaxConcurrent:     number(in.MaxConcurrent, 0),
		MaxPerSecond:      number(in.MaxPerSecond, 0),
		MaxMeanLatency:    c.duration("overload.maxMeanLatency", in.MaxMeanLatency, 0),
		MaxNodeCPUPercent: number(in.MaxNodeCPUPercent, 0),
		MaxNodeLoad:       number(in.MaxNodeLoad, 0),
	}
}
