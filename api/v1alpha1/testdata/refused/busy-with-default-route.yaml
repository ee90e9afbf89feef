# refused: whileBusy in rateLimits names no route
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  rateLimits: [{name: l, requests: 5, whileBusy: default}]
