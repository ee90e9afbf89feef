# refused: write requests under requests
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  rateLimits: [{name: a, concurrent: 5, key: {from: Path}, exceptions: [{value: /a, requests: 9}]}]
