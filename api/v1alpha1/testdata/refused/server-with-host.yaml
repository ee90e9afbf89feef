# refused: target.host has none
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {host: api.example.com}
  enforceAt: Server
