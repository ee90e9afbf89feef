# refused: spec.fallback.when
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  fallback: {when: [], response: {}}
