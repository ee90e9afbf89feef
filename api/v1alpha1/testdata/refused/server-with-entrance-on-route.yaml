# refused: remove entrance
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  enforceAt: Server
  routes: [{name: read, matches: [{path: "/users/{id}"}], rateLimits: [{name: a, requests: 5, entrance: /search}]}]
