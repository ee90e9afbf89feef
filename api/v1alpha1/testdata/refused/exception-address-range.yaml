# refused: no range for ClientIP
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  enforceAt: Server
  rateLimits: [{name: a, requests: 5, key: {from: ClientIP}, exceptions: [{value: 10.0.0.0/8, requests: 9}]}]
