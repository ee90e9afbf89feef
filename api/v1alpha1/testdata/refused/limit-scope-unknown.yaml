# refused: spec.rateLimits[0].scope
# refused: supported values
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  rateLimits: [{name: a, requests: 5, scope: Cluster}]
