# refused: spec.rateLimits[0].exceptions[1]: Duplicate value
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  rateLimits: [{name: a, requests: 5, key: {from: Query, name: id}, exceptions: [{value: "42", requests: 9}, {value: "42", requests: 1}]}]
