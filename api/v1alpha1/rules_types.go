package v1alpha1

// Rules are the blocks that may be written on a policy or on a route. A route's block replaces the policy's whole block,
// except rateLimits, which add.
//
// +kubebuilder:validation:XValidation:rule="!has(self.breaker) || !has(self.disable) || !('breaker' in self.disable)",message="breaker is both set and listed in disable: remove one of the two"
// +kubebuilder:validation:XValidation:rule="!has(self.timeout) || !has(self.disable) || !('timeout' in self.disable)",message="timeout is both set and listed in disable: remove one of the two"
// +kubebuilder:validation:XValidation:rule="!has(self.bulkhead) || !has(self.disable) || !('bulkhead' in self.disable)",message="bulkhead is both set and listed in disable: remove one of the two"
// +kubebuilder:validation:XValidation:rule="!has(self.retry) || !has(self.disable) || !('retry' in self.disable)",message="retry is both set and listed in disable: remove one of the two"
// +kubebuilder:validation:XValidation:rule="!has(self.fallback) || !has(self.disable) || !('fallback' in self.disable)",message="fallback is both set and listed in disable: remove one of the two"
// +kubebuilder:validation:XValidation:rule="!has(self.cache) || !has(self.disable) || !('cache' in self.disable)",message="cache is both set and listed in disable: remove one of the two"
// +kubebuilder:validation:XValidation:rule="!has(self.coalesce) || !has(self.disable) || !('coalesce' in self.disable)",message="coalesce is both set and listed in disable: remove one of the two"
// +kubebuilder:validation:XValidation:rule="!has(self.collapse) || !has(self.disable) || !('collapse' in self.disable)",message="collapse is both set and listed in disable: remove one of the two"
// +kubebuilder:validation:XValidation:rule="!has(self.timeout) || !has(self.retry) || !has(self.retry.perTryTimeout) || !self.timeout.matches('^([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h))+$') || !self.retry.perTryTimeout.matches('^([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h))+$') || duration(self.retry.perTryTimeout) <= duration(self.timeout)",message="retry.perTryTimeout is longer than timeout, which covers all attempts: lower perTryTimeout or raise timeout"
type Rules struct {
	// Disable names rules to turn off here: on a route, those that it would inherit; on the policy, the breaker, which is the
	// only rule that is on by default. A route that disables rateLimits may still have its own.
	// +kubebuilder:validation:MaxItems=10
	// +kubebuilder:validation:items:Enum=breaker;timeout;bulkhead;retry;fallback;cache;coalesce;collapse;ejection;rateLimits
	// +listType=atomic
	// +optional
	Disable []string `json:"disable,omitempty"`

	// Override forces the circuit open or closed, or bypasses the rules. An override on the policy beats one on a route.
	// +optional
	Override *Override `json:"override,omitempty"`

	// Breaker says when a circuit opens and how it recovers. By default it opens when half of at least
	// 20 calls in 10s fail or are slow, stays open for 5s, and closes after one good probe.
	// +optional
	Breaker *Breaker `json:"breaker,omitempty"`

	// Failures says which answers count against the target. A connection that is refused, reset or
	// timed out always does, and so does a response that is cut short.
	// +optional
	Failures *Failures `json:"failures,omitempty"`

	// Timeout fails a call that has waited this long for response headers, queues and retries included. It never cuts a
	// response that has begun. From 1ms to 24h. Default: none.
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h))+$') && duration(self) >= duration('1ms') && duration(self) <= duration('24h')",message="write a duration with its unit, from 1ms to 24h, such as 1s"
	// +optional
	Timeout Duration `json:"timeout,omitempty"`

	// Bulkhead limits the calls that one pod has in flight. One written on the policy is a pool that its routes share.
	// +optional
	Bulkhead *Bulkhead `json:"bulkhead,omitempty"`

	// Retry repeats failed calls that are safe to repeat. {} means one more attempt.
	// +optional
	Retry *Retry `json:"retry,omitempty"`

	// Fallback answers a call that was not served. Written on the policy it answers only GET and HEAD;
	// written on a route, whatever the route matches.
	// +optional
	Fallback *Fallback `json:"fallback,omitempty"`

	// Cache answers a repeated GET or HEAD with the response to the first.
	// +optional
	Cache *Cache `json:"cache,omitempty"`

	// Coalesce makes identical GETs or HEADs that are in flight together one call. {} turns it on.
	// +optional
	Coalesce *Coalesce `json:"coalesce,omitempty"`

	// Collapse gathers GETs for single items into one batch call, and gives each caller its item of the JSON reply.
	// +optional
	Collapse *Collapse `json:"collapse,omitempty"`

	// RateLimits refuse calls beyond a rate, or beyond a number in flight. A call must pass all that apply, and counts against
	// all or none. The policy's are shared by its routes, and a route's add to them. At most 16.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.name == b.name))",message="two limits have the same name: give each its own"
	// +listType=atomic
	// +optional
	RateLimits []RateLimit `json:"rateLimits,omitempty"`
}

// Override forces a circuit open or closed, or bypasses the rules.
type Override struct {
	// State is Open (refuse every call), Closed (the breaker refuses none) or Bypass (every rule is off but access).
	// Open on the policy of a Service's own namespace reaches every caller, whatever their own policy says.
	// +kubebuilder:validation:Enum=Open;Closed;Bypass
	// +required
	State string `json:"state"`

	// Until is when the override ends by itself, even if the operator is down, such as "2030-01-01T06:00:00Z".
	// Default: it lasts until it is removed.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule="self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[-+][0-9]{2}:[0-9]{2})$') && timestamp(self) > timestamp('1970-01-01T00:00:00Z')",message="write a date and time with its zone, such as 2030-01-01T06:00:00Z"
	// +optional
	Until string `json:"until,omitempty"`

	// Reason is shown in status and in Events. At most 256 characters.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Reason string `json:"reason,omitempty"`
}

// Key says where to find a value in a call. Query and path parameters are decoded, and a cookie loses its quotes. An
// unknown caller has no value, and ClientIP is the connection's address, never a header.
//
// +kubebuilder:validation:XValidation:rule="self.from in ['Path', 'Caller', 'ClientIP'] || has(self.name)",message="name is missing: say which header, query parameter, cookie or path parameter holds the key"
// +kubebuilder:validation:XValidation:rule="self.from != 'Path' || !has(self.name)",message="a key from Path is the whole path: remove name, or use PathParam for one segment"
// +kubebuilder:validation:XValidation:rule="!(self.from in ['Caller', 'ClientIP']) || !has(self.name)",message="a key from Caller or ClientIP takes no name: remove name"
// +kubebuilder:validation:XValidation:rule="!(self.from in ['Header', 'Cookie']) || !has(self.name) || self.name.matches('^[-A-Za-z0-9!#$%&*+.^_|~]+$')",message="write name as a header's or cookie's name alone, such as X-Tenant"
type Key struct {
	// From is Header, Query, Cookie, PathParam (a {name} in a route's path) or Path (the whole path, and so a gRPC method).
	// With enforceAt: Server it may be Caller (the calling pod's namespace and ServiceAccount) or ClientIP.
	// +kubebuilder:validation:Enum=Header;Query;Cookie;PathParam;Path;Caller;ClientIP
	// +required
	From string `json:"from"`

	// Name is that of the header, query parameter, cookie or path parameter. The other sources take none.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	// +optional
	Name string `json:"name,omitempty"`
}
