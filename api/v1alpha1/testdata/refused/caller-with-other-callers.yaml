# refused: callers and otherCallers in rateLimits need to know the caller
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  rateLimits: [{name: l, requests: 5, otherCallers: true}]
