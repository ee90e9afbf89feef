# refused: spec.target
# refused: remove namespace
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {host: api.example.com, namespace: billing}
