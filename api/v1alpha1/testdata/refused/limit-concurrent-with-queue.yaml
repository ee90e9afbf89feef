# refused: to queue for a place, use bulkhead
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  rateLimits: [{name: a, concurrent: 5, queue: {}}]
