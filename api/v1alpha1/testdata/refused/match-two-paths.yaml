# refused: spec.routes[0].matches[0]
# refused: at most one of
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: a, matches: [{path: /a, pathPrefix: /a}]}]
