# refused: spec.routes[0]
# refused: a key in rateLimits names a path parameter
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: read, matches: [{path: "/users/{id}"}], rateLimits: [{name: a, requests: 5, key: {from: PathParam, name: user}}]}]
