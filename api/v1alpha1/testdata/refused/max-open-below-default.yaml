# refused: spec.breaker
# refused: which is 5s unless set
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {maxOpenFor: 2s}
