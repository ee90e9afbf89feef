# refused: callers and otherCallers in rateLimits
# refused: set enforceAt: Server
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  enforceAt: Caller
  rateLimits: [{name: a, requests: 5, callers: [{serviceAccount: reports}]}]
