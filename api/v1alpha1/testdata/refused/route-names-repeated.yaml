# refused: spec.routes
# refused: the same name
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: a, matches: [{}]}, {name: a, matches: [{}]}]
