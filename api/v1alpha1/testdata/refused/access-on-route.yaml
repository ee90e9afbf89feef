# refused: unknown field "spec.routes[0].access"
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  enforceAt: Server
  routes: [{name: read, matches: [{path: "/users/{id}"}], access: {allow: [{namespace: shop}]}}]
