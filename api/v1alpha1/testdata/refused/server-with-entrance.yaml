# refused: remove entrance
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  enforceAt: Server
  rateLimits: [{name: a, requests: 5, entrance: /search}]
