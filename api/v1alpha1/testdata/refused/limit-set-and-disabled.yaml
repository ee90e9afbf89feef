# refused: rateLimits is both set
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  disable: [rateLimits]
  rateLimits: [{name: a, requests: 5}]
