package spec

import (
	"net/netip"
	"time"
)

// RuleSet is the rules that may stand on a policy or on a route. A rule that is nil or 0 is not set there.
type RuleSet struct {
	Override *Override `json:"override,omitempty"`
	Breaker  *Breaker  `json:"breaker,omitempty"`
	Failures *Failures `json:"failures,omitempty"`
	Timeout  Duration  `json:"timeout,omitempty"`
	Bulkhead *Bulkhead `json:"bulkhead,omitempty"`
	Retry    *Retry    `json:"retry,omitempty"`
	Fallback *Fallback `json:"fallback,omitempty"`
	Cache    *Cache    `json:"cache,omitempty"`
	Coalesce *Coalesce `json:"coalesce,omitempty"`
	Collapse *Collapse `json:"collapse,omitempty"`
	// RateLimits on a route add to the policy's. RulesOf leaves them out: see LimitsOf.
	RateLimits []RateLimit `json:"rateLimits,omitempty"`
}

// Override is a person's decision in place of the breaker's.
type Override struct {
	State OverrideState `json:"state"`
	// Until, if set, is when it ends by itself.
	Until  time.Time `json:"until,omitzero"`
	Reason string    `json:"reason,omitempty"`
}

// InForce reports whether there is an override and it has not expired.
func (o *Override) InForce(now time.Time) bool {
	return o != nil && (o.Until.IsZero() || now.Before(o.Until))
}

// Fingerprint tells one override from another in a few bytes. It is 0 for none.
func (o *Override) Fingerprint() KeyHash {
	if o == nil {
		return 0
	}
	return HashKey([]byte(string(o.State) + " " + o.Until.UTC().Format(time.RFC3339Nano) + " " + o.Reason))
}

// OverrideState is what an override does.
type OverrideState string

// ForceOpen refuses every call, ForceClosed keeps the breaker from refusing any, and Bypass turns every rule off.
const (
	ForceOpen   OverrideState = "Open"
	ForceClosed OverrideState = "Closed"
	Bypass      OverrideState = "Bypass"
)

// Bulkhead bounds the calls under way.
type Bulkhead struct {
	MaxConcurrent int `json:"maxConcurrent"`
	// MaxQueued is 0 for no queue.
	MaxQueued int      `json:"maxQueued,omitempty"`
	MaxWait   Duration `json:"maxWait"`
	// Adaptive lets the limit fall, by measured latency, from MaxConcurrent to its MinConcurrent.
	Adaptive *Adaptive `json:"adaptive,omitempty"`
}

// Adaptive is the floor of a bulkhead's adaptive limit.
type Adaptive struct {
	MinConcurrent int `json:"minConcurrent"`
}

// Retry repeats calls that are safe to repeat.
type Retry struct {
	// MaxAttempts includes the first.
	MaxAttempts int `json:"maxAttempts"`
	// PerTryTimeout is 0 for none.
	PerTryTimeout Duration      `json:"perTryTimeout,omitempty"`
	Backoff       Duration      `json:"backoff"`
	BudgetPercent int           `json:"budgetPercent"`
	HTTPStatuses  []StatusRange `json:"httpStatuses"`
	GRPCCodes     []GRPCCode    `json:"grpcCodes"`
}

// Ejection balances calls over a Service's endpoints, and takes out those that fail. A threshold of 0 is off.
type Ejection struct {
	ConsecutiveFailures int      `json:"consecutiveFailures"`
	FailurePercent      int      `json:"failurePercent"`
	MinimumCalls        int      `json:"minimumCalls"`
	EjectFor            Duration `json:"ejectFor"`
	MaxEjectFor         Duration `json:"maxEjectFor"`
	MaxPercent          int      `json:"maxPercent"`
}

// Fallback answers a call that was not served, with the first of Stale, Service and Response that can.
type Fallback struct {
	When     []FallbackTrigger `json:"when"`
	Stale    *Stale            `json:"stale,omitempty"`
	Service  *FallbackService  `json:"service,omitempty"`
	Response *FallbackResponse `json:"response,omitempty"`
}

// FallbackTrigger is why a call was not served.
type FallbackTrigger string

// Refused is by an open circuit, a full bulkhead, a rate limit or overload. Failed is a broken connection or a failing status.
const (
	Refused  FallbackTrigger = "Refused"
	TimedOut FallbackTrigger = "Timeout"
	Failed   FallbackTrigger = "Failure"
)

// Stale answers with the last good response to the same request.
type Stale struct {
	MaxAge Duration `json:"maxAge"`
}

// FallbackService is another Service in the policy's namespace.
type FallbackService struct {
	Name string `json:"name"`
	// Port is a name or a number as the policy wrote it, or empty for the Service's only port.
	Port string `json:"port,omitempty"`
	// Addresses is its cluster IPs with that port. The operator fills it in; with none, the Service cannot answer.
	Addresses     []netip.AddrPort `json:"addresses,omitempty"`
	MaxConcurrent int              `json:"maxConcurrent"`
}

// FallbackResponse is a fixed or templated answer.
type FallbackResponse struct {
	Status      int    `json:"status"`
	ContentType string `json:"contentType"`
	// Headers' values and Body are templates.
	Headers []NameValue `json:"headers,omitempty"`
	Body    string      `json:"body,omitempty"`
	// GRPC is the answer to gRPC calls. Without it they get none.
	GRPC *GRPCResponse `json:"grpc,omitempty"`
}

// GRPCResponse is a status and, if that is OK, one encoded message.
type GRPCResponse struct {
	Code    GRPCCode `json:"code"`
	Message []byte   `json:"message,omitempty"`
}

// NameValue is one header or query parameter.
type NameValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Cache answers a repeated request with the response to the first.
type Cache struct {
	TTL Duration `json:"ttl"`
	// ByTrace is sharedBy: Trace.
	ByTrace       bool     `json:"byTrace,omitempty"`
	IgnoreHeaders []string `json:"ignoreHeaders,omitempty"`
}

// Coalesce makes identical requests that are under way together one call.
type Coalesce struct {
	IgnoreHeaders []string `json:"ignoreHeaders,omitempty"`
}

// Collapse gathers requests for single items into one batch call.
type Collapse struct {
	Window   Duration `json:"window"`
	MaxBatch int      `json:"maxBatch"`
	// Key is from a PathParam or the Query.
	Key Key `json:"key"`
	// BatchPath holds {{keys}} once.
	BatchPath string `json:"batchPath"`
	// ItemsField is empty when the reply is itself the list.
	ItemsField string `json:"itemsField,omitempty"`
	KeyField   string `json:"keyField"`
}

// FramingHeaders returns the headers that a relay writes itself, so that no stored or configured response may carry them.
func FramingHeaders() []string {
	return []string{"connection", "content-length", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"}
}
