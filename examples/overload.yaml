# Sheds what a pod of payments cannot answer within 300 ms on average. docs/guides/load-shedding.md explains it.
# The pods of payments need fusebox.dev/inject: "true" and fusebox.dev/inbound-ports: "8080,9090".
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata:
  name: overload
spec:
  target:
    service: payments
  enforceAt: Server
  overload:
    maxMeanLatency: 300ms   # three times its usual latency, and a third of its callers' timeout
    maxConcurrent: 200      # a backstop, which also counts streams
