# refused: spec.routes[0].rateLimits
# refused: two limits have the same name
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: read, matches: [{path: "/users/{id}"}], rateLimits: [{name: a, requests: 5}, {name: a, concurrent: 5}]}]
