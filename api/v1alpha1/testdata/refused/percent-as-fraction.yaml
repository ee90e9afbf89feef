# refused: spec.breaker.failurePercent
# refused: must be of type integer
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {failurePercent: 0.5}
