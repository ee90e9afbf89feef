# refused: whileBusy in a route's rateLimits names no route
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: read, matches: [{path: "/users/{id}"}], rateLimits: [{name: a, requests: 5, whileBusy: write}]}]
