# refused: callers and otherCallers in rateLimits
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: read, matches: [{path: "/users/{id}"}], rateLimits: [{name: a, requests: 5, otherCallers: true}]}]
