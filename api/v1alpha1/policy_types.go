package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// CircuitBreakerPolicy stops calls to a failing target until it recovers, and can limit the calls to a healthy one.
// The sidecars of the calling pods enforce it, or with enforceAt: Server those of the target's pods.
// Those pods need the annotation fusebox.dev/inject=true.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=circuitbreakers;circuitbreaker;cb
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.status.target`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Open",type=string,JSONPath=`.status.proxies.openOfTotal`,description="Sidecars with an open circuit, out of those that apply the policy"
// +kubebuilder:printcolumn:name="Enforced",type=string,JSONPath=`.status.conditions[?(@.type=="Enforced")].status`
// +kubebuilder:printcolumn:name="Cause",type=string,JSONPath=`.status.cause`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type CircuitBreakerPolicy struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec says which calls the policy covers and when their circuit opens. Only target is required.
	// +required
	Spec PolicySpec `json:"spec"`

	// Status is the live state of the policy's circuits, as the sidecars report it.
	// +optional
	Status PolicyStatus `json:"status,omitzero"`
}

// CircuitBreakerPolicyList is a list of policies.
//
// +kubebuilder:object:root=true
type CircuitBreakerPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []CircuitBreakerPolicy `json:"items"`
}

// PolicySpec is what a policy's author writes.
//
// +kubebuilder:validation:XValidation:rule="!has(self.target.protocol) || self.target.protocol != 'TCP' || !has(self.routes) || size(self.routes) == 0",message="routes match requests, which target.protocol TCP does not read: remove routes or protocol"
// +kubebuilder:validation:XValidation:rule="!has(self.target.protocol) || self.target.protocol != 'TCP' || !has(self.breaker) || !has(self.breaker.key) || self.breaker.key.from in ['Caller', 'ClientIP']",message="breaker.key is taken from requests, which target.protocol TCP does not read: remove key or protocol"
// +kubebuilder:validation:XValidation:rule="!has(self.target.protocol) || self.target.protocol != 'TCP' || !has(self.fallback)",message="fallback acts on requests, which target.protocol TCP does not read: remove fallback or protocol"
// +kubebuilder:validation:XValidation:rule="!has(self.target.protocol) || self.target.protocol != 'TCP' || !has(self.cache)",message="cache acts on requests, which target.protocol TCP does not read: remove cache or protocol"
// +kubebuilder:validation:XValidation:rule="!has(self.target.protocol) || self.target.protocol != 'TCP' || !has(self.coalesce)",message="coalesce acts on requests, which target.protocol TCP does not read: remove coalesce or protocol"
// +kubebuilder:validation:XValidation:rule="!has(self.target.protocol) || self.target.protocol != 'TCP' || !has(self.collapse)",message="collapse acts on requests, which target.protocol TCP does not read: remove collapse or protocol"
// +kubebuilder:validation:XValidation:rule="!has(self.target.protocol) || self.target.protocol != 'TCP' || !has(self.failures) || (!has(self.failures.httpStatuses) || size(self.failures.httpStatuses) == 0) && (!has(self.failures.ignoredHTTPStatuses) || size(self.failures.ignoredHTTPStatuses) == 0) && (!has(self.failures.grpcCodes) || size(self.failures.grpcCodes) == 0) && (!has(self.failures.ignoredGRPCCodes) || size(self.failures.ignoredGRPCCodes) == 0)",message="the statuses and codes in failures judge requests, which target.protocol TCP does not read: remove those lists or protocol"
// +kubebuilder:validation:XValidation:rule="!has(self.target.protocol) || self.target.protocol != 'TCP' || !has(self.retry) || (!has(self.retry.httpStatuses) || size(self.retry.httpStatuses) == 0) && (!has(self.retry.grpcCodes) || size(self.retry.grpcCodes) == 0)",message="the statuses and codes in retry judge requests, which target.protocol TCP does not read: remove those lists or protocol"
// +kubebuilder:validation:XValidation:rule="!has(self.ejection) || !has(self.target.host)",message="ejection chooses among a Service's endpoints, and a host has none: remove ejection, or target a Service"
// +kubebuilder:validation:XValidation:rule="!has(self.ejection) || !has(self.disable) || !('ejection' in self.disable)",message="ejection is both set and listed in disable: remove one of the two"
// +kubebuilder:validation:XValidation:rule="!has(self.breaker) || !has(self.breaker.key) || self.breaker.key.from != 'PathParam' || !has(self.breaker.key.name) || has(self.routes) && self.routes.exists(r, !has(r.breaker) && r.matches.exists(m, has(m.path) && m.path.indexOf('{' + self.breaker.key.name + '}') >= 0))",message="breaker.key names a path parameter that no route which inherits it declares: add a route with a path such as /users/{id}"
// +kubebuilder:validation:XValidation:rule="!has(self.collapse) || !has(self.collapse.key) || self.collapse.key.from != 'PathParam' || !has(self.collapse.key.name) || has(self.routes) && self.routes.exists(r, !has(r.collapse) && r.matches.exists(m, has(m.path) && m.path.indexOf('{' + self.collapse.key.name + '}') >= 0))",message="collapse.key names a path parameter that no route which inherits it declares: add a route with a path such as /users/{id}"
// +kubebuilder:validation:XValidation:rule="!has(self.failures) || !has(self.failures.bulkheadRejections) || !self.failures.bulkheadRejections || has(self.bulkhead) || has(self.routes) && self.routes.exists(r, has(r.bulkhead))",message="failures.bulkheadRejections is set, and there is no bulkhead: add one or remove it"
// +kubebuilder:validation:XValidation:rule="!has(self.routes) || self.routes.all(r, !has(r.failures) || !has(r.failures.bulkheadRejections) || !r.failures.bulkheadRejections || has(r.bulkhead) || has(self.bulkhead) && !(has(r.disable) && 'bulkhead' in r.disable))",message="a route sets failures.bulkheadRejections, and has no bulkhead: add one or remove it"
// +kubebuilder:validation:XValidation:rule="!has(self.fallback) || !has(self.fallback.response) || !has(self.fallback.response.grpcCode) && !has(self.fallback.response.bodyBase64)",message="the policy's fallback answers only GET and HEAD, and so no gRPC call: move fallback.response.grpcCode and bodyBase64 to a route's fallback"
// +kubebuilder:validation:XValidation:rule="has(self.enforceAt) && self.enforceAt == 'Server' || !has(self.access)",message="access needs to know the caller, as only the target's own sidecars do: set enforceAt: Server or remove access"
// +kubebuilder:validation:XValidation:rule="has(self.enforceAt) && self.enforceAt == 'Server' || !has(self.overload)",message="overload is measured in the target's own pods: set enforceAt: Server or remove overload"
// +kubebuilder:validation:XValidation:rule="has(self.enforceAt) && self.enforceAt == 'Server' || (!has(self.rateLimits) || self.rateLimits.all(l, !has(l.callers) && (!has(l.otherCallers) || !l.otherCallers))) && (!has(self.routes) || self.routes.all(r, !has(r.rateLimits) || r.rateLimits.all(l, !has(l.callers) && (!has(l.otherCallers) || !l.otherCallers))))",message="callers and otherCallers in rateLimits need to know the caller, as only the target's own sidecars do: set enforceAt: Server, or pick calling pods with callerSelector"
// +kubebuilder:validation:XValidation:rule="has(self.enforceAt) && self.enforceAt == 'Server' || (!has(self.rateLimits) || self.rateLimits.all(l, !has(l.key) || !(l.key.from in ['Caller', 'ClientIP']))) && (!has(self.routes) || self.routes.all(r, !has(r.rateLimits) || r.rateLimits.all(l, !has(l.key) || !(l.key.from in ['Caller', 'ClientIP']))))",message="a key from Caller or ClientIP in rateLimits needs to know the caller, as only the target's own sidecars do: set enforceAt: Server or change key.from"
// +kubebuilder:validation:XValidation:rule="has(self.enforceAt) && self.enforceAt == 'Server' || (!has(self.breaker) || !has(self.breaker.key) || !(self.breaker.key.from in ['Caller', 'ClientIP'])) && (!has(self.routes) || self.routes.all(r, !has(r.breaker) || !has(r.breaker.key) || !(r.breaker.key.from in ['Caller', 'ClientIP'])))",message="a breaker.key from Caller or ClientIP needs to know the caller, as only the target's own sidecars do: set enforceAt: Server or change key.from"
// +kubebuilder:validation:XValidation:rule="!has(self.enforceAt) || self.enforceAt != 'Server' || (!has(self.rateLimits) || self.rateLimits.all(l, !has(l.entrance))) && (!has(self.routes) || self.routes.all(r, !has(r.rateLimits) || r.rateLimits.all(l, !has(l.entrance))))",message="entrance in rateLimits picks outbound calls, and enforceAt: Server sees inbound ones: remove entrance and match the path with a route, or remove enforceAt"
// +kubebuilder:validation:XValidation:rule="!has(self.enforceAt) || self.enforceAt != 'Server' || !has(self.ejection)",message="ejection chooses an endpoint, which a call at the Server has already reached: move ejection to a policy with enforceAt: Caller"
// +kubebuilder:validation:XValidation:rule="!has(self.enforceAt) || self.enforceAt != 'Server' || !has(self.callerSelector)",message="enforceAt: Server binds every client: remove callerSelector, and name callers in access or in a rate limit's callers"
// +kubebuilder:validation:XValidation:rule="!has(self.enforceAt) || self.enforceAt != 'Server' || !has(self.target.host)",message="enforceAt: Server needs the target's own pods, and target.host has none: target a Service or remove enforceAt"
// +kubebuilder:validation:XValidation:rule="!has(self.enforceAt) || self.enforceAt != 'Server' || !has(self.target.__namespace__)",message="enforceAt: Server is for Services of the policy's own namespace: remove target.namespace, and create the policy beside the Service"
// +kubebuilder:validation:XValidation:rule="!has(self.target.protocol) || self.target.protocol != 'TCP' || !has(self.rateLimits) || self.rateLimits.all(l, !has(l.entrance) && (!has(l.key) || l.key.from in ['Caller', 'ClientIP']))",message="entrance, and a key other than Caller or ClientIP, in rateLimits are taken from requests, which target.protocol TCP does not read: remove them or protocol"
// +kubebuilder:validation:XValidation:rule="!has(self.rateLimits) || size(self.rateLimits) == 0 || !has(self.disable) || !('rateLimits' in self.disable)",message="rateLimits is both set and listed in disable: remove one of the two"
// +kubebuilder:validation:XValidation:rule="!has(self.rateLimits) || self.rateLimits.all(l, !has(l.whileBusy) || has(self.routes) && self.routes.exists(r, r.name == l.whileBusy))",message="whileBusy in rateLimits names no route: write the name of one of routes"
// +kubebuilder:validation:XValidation:rule="!has(self.routes) || self.routes.all(r, !has(r.rateLimits) || r.rateLimits.all(l, !has(l.whileBusy) || l.whileBusy == 'default' || self.routes.exists(o, o.name == l.whileBusy)))",message="whileBusy in a route's rateLimits names no route: write the name of another of routes, or default"
// +kubebuilder:validation:XValidation:rule="!has(self.rateLimits) || self.rateLimits.all(l, !has(l.key) || l.key.from != 'PathParam' || !has(l.key.name) || has(self.routes) && self.routes.exists(r, !(has(r.disable) && 'rateLimits' in r.disable) && r.matches.exists(m, has(m.path) && m.path.indexOf('{' + l.key.name + '}') >= 0)))",message="a key in rateLimits names a path parameter that no route which inherits it declares: add a route with a path such as /users/{id}"
type PolicySpec struct {
	// Target is what the protected calls go to: exactly one of service, serviceSelector and host.
	// +required
	Target Target `json:"target"`

	// CallerSelector limits the policy to the pods of its own namespace that have these labels.
	// Without it, a policy on a Service of its own namespace applies to callers in every namespace,
	// and any other policy to all the pods of its own.
	// +optional
	CallerSelector *LabelSelector `json:"callerSelector,omitempty"`

	// EnforceAt is Caller, where each injected caller applies the policy to its own calls, or Server, where the target's
	// pods apply it to every client. Those need the annotation fusebox.dev/inbound-ports. Default: Caller.
	// +kubebuilder:validation:Enum=Caller;Server
	// +optional
	EnforceAt string `json:"enforceAt,omitempty"`

	// Mode is Enforce, or Observe to judge, count and report calls but change none. Default: Enforce.
	// +kubebuilder:validation:Enum=Enforce;Observe
	// +optional
	Mode string `json:"mode,omitempty"`

	// ConnectTimeout is how long a connection to the target may take before the call fails.
	// From 1ms to 24h. Default: 3s.
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h))+$') && duration(self) >= duration('1ms') && duration(self) <= duration('24h')",message="write a duration with its unit, from 1ms to 24h, such as 3s"
	// +optional
	ConnectTimeout Duration `json:"connectTimeout,omitempty"`

	// Access admits or denies calls by the namespace and ServiceAccount of the pod whose address they come from.
	// Set exactly one of allow and deny. Needs enforceAt: Server.
	// +optional
	Access *Access `json:"access,omitempty"`

	// Overload sheds inbound calls while a pod is past any of these thresholds, counted over all of its routes.
	// One that is not set is off. Needs enforceAt: Server.
	// +optional
	Overload *Overload `json:"overload,omitempty"`

	// Ejection turns on outlier detection: it makes the sidecar balance calls over the Service's ready endpoints, and take out
	// those that fail. {} turns it on with the defaults.
	// +optional
	Ejection *Ejection `json:"ejection,omitempty"`

	Rules `json:",inline"`

	// Routes give some calls a circuit and rules of their own. The first that matches wins; the other calls
	// use the policy's own rules, as route "default". A route inherits each block that it does not set,
	// and its rateLimits add to the policy's. At most 64.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.name == b.name))",message="two routes have the same name: give each its own"
	// +listType=atomic
	// +optional
	Routes []Route `json:"routes,omitempty"`
}

// The values of PolicySpec.Mode.
const (
	ModeEnforce = "Enforce"
	ModeObserve = "Observe"
)

// A Duration stays a string until it is compiled, because one metav1.Duration that does not parse would break the listing
// of every policy.

// Duration is a number with a unit, such as 500ms, 1.5s or 1m30s. The units are ns, us, ms, s, m and h. The API server
// refuses a bare number with "must be of type string".
//
// +kubebuilder:validation:MaxLength=32
type Duration string
