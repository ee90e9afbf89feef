# refused: spec.routes[0].matches[0].grpc.service
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: r, matches: [{grpc: {service: /a.B/C}}]}]
