# refused: spec.routes[0].breaker
# refused: remove them or scope
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: read, matches: [{path: "/users/{id}"}], breaker: {scope: Namespace, consecutiveFailures: 5}}]
