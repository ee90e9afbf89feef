# refused: spec.breaker.failurePercent
# refused: less than or equal to 100
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {failurePercent: 101}
