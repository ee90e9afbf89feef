# refused: adaptive.minConcurrent is above
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  bulkhead: {maxConcurrent: 2, adaptive: {minConcurrent: 3}}
