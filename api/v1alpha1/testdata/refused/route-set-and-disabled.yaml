# refused: spec.routes[0]
# refused: timeout is both set
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: a, matches: [{path: "/users/{id}"}], disable: [timeout], timeout: 1s}]
