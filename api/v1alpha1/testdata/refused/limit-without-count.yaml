# refused: spec.rateLimits[0]
# refused: set exactly one of requests and concurrent
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  rateLimits: [{name: a, per: 1s}]
