# refused: set maxQueued or remove maxWait
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  bulkhead: {maxConcurrent: 2, maxWait: 1s}
