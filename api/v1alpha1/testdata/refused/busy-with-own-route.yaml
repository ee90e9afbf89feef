# refused: spec.routes[0]
# refused: names the route that it stands on
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: read, matches: [{path: "/users/{id}"}], rateLimits: [{name: a, requests: 5, whileBusy: read}]}]
