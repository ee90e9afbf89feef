# refused: set key or remove exceptions
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  rateLimits: [{name: a, requests: 5, exceptions: [{value: "42", requests: 9}]}]
