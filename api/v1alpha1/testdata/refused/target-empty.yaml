# refused: spec.target
# refused: set exactly one of service, serviceSelector and host
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {}
