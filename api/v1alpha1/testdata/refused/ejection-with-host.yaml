# refused: remove ejection, or target a Service
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {host: a.io}
  ejection: {}
