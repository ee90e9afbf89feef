# refused: spec.target
# refused: remove protocol
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {host: api.example.com, protocol: TCP}
