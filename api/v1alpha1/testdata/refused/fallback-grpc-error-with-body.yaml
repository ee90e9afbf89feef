# refused: remove bodyBase64
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: a, matches: [{path: "/users/{id}"}], fallback: {response: {grpcCode: INTERNAL, bodyBase64: CgJvaw==}}}]
