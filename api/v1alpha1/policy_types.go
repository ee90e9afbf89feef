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
