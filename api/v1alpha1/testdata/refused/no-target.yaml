# refused: spec.target: Required value
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  connectTimeout: 1s
