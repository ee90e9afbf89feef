# refused: spec.rateLimits[0].callers
# refused: would cover no call
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  enforceAt: Server
  rateLimits: [{name: a, requests: 5, callers: []}]
