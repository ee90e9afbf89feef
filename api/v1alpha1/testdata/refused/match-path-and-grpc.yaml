# refused: set at most one of path
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: r, matches: [{path: /a, grpc: {}}]}]
