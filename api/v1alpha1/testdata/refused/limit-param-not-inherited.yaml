# refused: no route which inherits it declares
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  rateLimits: [{name: a, requests: 5, key: {from: PathParam, name: id}}]
  routes: [{name: read, matches: [{path: "/users/{id}"}], disable: [rateLimits]}]
