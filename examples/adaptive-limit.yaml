# The limit on calls in flight follows the target's latency. When the target loses capacity, the excess is refused
# at once rather than queued there, and the calls that are admitted stay fast.
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata:
  name: adaptive-limit
spec:
  target:
    service: search
  bulkhead:
    maxConcurrent: 200
    adaptive:
      minConcurrent: 4
