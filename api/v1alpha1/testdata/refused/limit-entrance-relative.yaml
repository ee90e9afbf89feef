# refused: spec.rateLimits[0].entrance
# refused: starts with /
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  rateLimits: [{name: a, requests: 5, entrance: search}]
