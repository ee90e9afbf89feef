package v1alpha1

// The values of PolicySpec.EnforceAt.
const (
	EnforceAtCaller = "Caller"
	EnforceAtServer = "Server"
)

// Access admits or denies calls by who makes them.
//
// +kubebuilder:validation:XValidation:rule="has(self.allow) != has(self.deny)",message="set exactly one of allow and deny: an allow list already denies everyone else"
type Access struct {
	// Allow lists the only callers that are admitted. A client that is no known pod is denied. From 1 to 64.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:XValidation:rule="size(self) > 0",message="the list is empty, which would deny everyone: name a caller, or write override: {state: Open} to refuse every call"
	// +listType=atomic
	// +optional
	Allow []Caller `json:"allow,omitzero"`

	// Deny lists the callers that are denied. A client that is no known pod is admitted. From 1 to 64.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:XValidation:rule="size(self) > 0",message="the list is empty, which would deny nobody: name a caller, or remove access"
	// +listType=atomic
	// +optional
	Deny []Caller `json:"deny,omitzero"`
}

// Caller is the pods that run as one ServiceAccount, or all the pods of a namespace. Set namespace, serviceAccount or
// both. There are no wildcards.
//
// +kubebuilder:validation:XValidation:rule="has(self.__namespace__) || has(self.serviceAccount)",message="this names nobody: set namespace, serviceAccount or both"
type Caller struct {
	// Namespace is that of the calling pods. Default: the policy's own.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^[-a-z0-9]+$')",message="write one namespace's name in lower case, such as shop"
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// ServiceAccount is the one that the calling pods run as. Default: any in the namespace.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^[-.a-z0-9]+$')",message="write one ServiceAccount's name alone, in lower case, such as checkout; its namespace goes in namespace, and leaving it out means any"
	// +optional
	ServiceAccount string `json:"serviceAccount,omitempty"`
}

// Overload sheds a pod's inbound calls. Any one threshold is enough, and one that is not set is off.
//
// +kubebuilder:validation:XValidation:rule="has(self.maxConcurrent) || has(self.maxPerSecond) || has(self.maxMeanLatency) || has(self.maxNodeCPUPercent) || has(self.maxNodeLoad)",message="no threshold is set, so nothing would be shed: set maxConcurrent, maxPerSecond, maxMeanLatency, maxNodeCPUPercent or maxNodeLoad"
type Overload struct {
	// MaxConcurrent is how many calls one pod may have in flight. From 1 to 100000.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100000
	// +optional
	MaxConcurrent *int32 `json:"maxConcurrent,omitempty"`

	// MaxPerSecond is how many calls one pod may start in a second. From 1 to 1000000.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	// +optional
	MaxPerSecond *int32 `json:"maxPerSecond,omitempty"`

	// MaxMeanLatency sheds as many calls as it takes to hold the pod's mean latency near this. From 1ms to 24h.
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h))+$') && duration(self) >= duration('1ms') && duration(self) <= duration('24h')",message="write a duration with its unit, from 1ms to 24h, such as 200ms"
	// +optional
	MaxMeanLatency Duration `json:"maxMeanLatency,omitempty"`

	// MaxNodeCPUPercent sheds the calls beyond the pod's estimated capacity while its node's CPU is busier than this.
	// From 1 to 100.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	MaxNodeCPUPercent *int32 `json:"maxNodeCPUPercent,omitempty"`

	// MaxNodeLoad sheds the calls beyond the pod's estimated capacity while its node's one-minute load average
	// is above this. From 1 to 10000.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10000
	// +optional
	MaxNodeLoad *int32 `json:"maxNodeLoad,omitempty"`
}
