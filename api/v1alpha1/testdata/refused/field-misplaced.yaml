# refused: unknown field "spec.failurePercent"
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  failurePercent: 50
