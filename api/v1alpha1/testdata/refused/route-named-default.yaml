# refused: spec.routes[0].name
# refused: choose another
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: default, matches: [{}]}]
