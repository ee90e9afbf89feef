# refused: namespace/serviceAccount for Caller
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  enforceAt: Server
  rateLimits: [{name: a, requests: 5, key: {from: Caller}, exceptions: [{value: checkout, requests: 9}]}]
