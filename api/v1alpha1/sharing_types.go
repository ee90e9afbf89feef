package v1alpha1

// Cache answers a repeated request with the response to the first. Requests are the same only if every header is.
type Cache struct {
	// TTL is how long a response is served again. A successful write to its path evicts it sooner. From 1ms to 24h.
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h))+$') && duration(self) >= duration('1ms') && duration(self) <= duration('24h')",message="write a duration with its unit, from 1ms to 24h, such as 2s"
	// +required
	TTL Duration `json:"ttl"`

	// SharedBy is Pod, or Trace to share a response only among calls with one traceparent trace ID or X-Request-Id.
	// Default: Pod.
	// +kubebuilder:validation:Enum=Pod;Trace
	// +optional
	SharedBy string `json:"sharedBy,omitempty"`

	// IgnoreHeaders may differ between requests that share a response, as tracing headers always may. At most 32.
	// +optional
	IgnoreHeaders HeaderNames `json:"ignoreHeaders,omitempty"`
}

// Coalesce makes identical requests that are in flight together one call.
type Coalesce struct {
	// IgnoreHeaders may differ between requests that share a call, as tracing headers always may. At most 32.
	// +optional
	IgnoreHeaders HeaderNames `json:"ignoreHeaders,omitempty"`
}

// Collapse gathers requests that differ only in their key into one batch call.
type Collapse struct {
	// Window is how long the first request of a batch waits for others. From 1ms to 24h. Default: 10ms.
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h))+$') && duration(self) >= duration('1ms') && duration(self) <= duration('24h')",message="write a duration with its unit, from 1ms to 24h, such as 10ms"
	// +optional
	Window Duration `json:"window,omitempty"`

	// MaxBatch is the number of keys at which a batch is sent without waiting further. From 1 to 1000. Default: 100.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	// +optional
	MaxBatch *int32 `json:"maxBatch,omitempty"`

	// Key says where a request names its item: from PathParam or Query.
	// +kubebuilder:validation:XValidation:rule="self.from in ['PathParam', 'Query']",message="an item is named in the request's URL: use from PathParam or Query"
	// +required
	Key Key `json:"key"`

	// BatchPath is the batch call's path and query, such as "/users?ids={{keys}}". It holds {{keys}} once. The keys are
	// percent-encoded and joined by commas.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule="self.startsWith('/') && self.contains('{{keys}}') && self.indexOf('{{keys}}') == self.lastIndexOf('{{keys}}')",message="write a path that starts with / and holds {{keys}} once, such as /users?ids={{keys}}"
	// +required
	BatchPath string `json:"batchPath"`

	// ItemsField is the field of the JSON reply that holds the list of items. Default: the reply is itself the list.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	ItemsField string `json:"itemsField,omitempty"`

	// KeyField is the field of an item that holds its key. A caller whose key no item has gets 404.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	// +required
	KeyField string `json:"keyField"`
}

// HeaderNames lists headers, in any letter case.
//
// +kubebuilder:validation:MaxItems=32
// +kubebuilder:validation:items:MaxLength=128
// +kubebuilder:validation:items:XValidation:rule="self.matches('^[-A-Za-z0-9!#$%&*+.^_|~]+$')",message="write a header's name alone, such as User-Agent"
// +listType=atomic
type HeaderNames []string
