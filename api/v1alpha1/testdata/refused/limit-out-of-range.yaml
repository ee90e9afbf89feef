# refused: spec.rateLimits[0].requests
# refused: spec.rateLimits[0].burst
# refused: spec.rateLimits[0].per
# refused: spec.rateLimits[0].warmUp.coldFactor
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  rateLimits: [{name: a, requests: -1, burst: 0, per: 1d, warmUp: {coldFactor: 1}}]
