# refused: spec.rateLimits[0].requests
# refused: must be of type integer
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  rateLimits: [{name: a, requests: 0.5}]
