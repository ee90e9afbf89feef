# refused: to a route's fallback
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  fallback: {response: {grpcCode: OK}}
