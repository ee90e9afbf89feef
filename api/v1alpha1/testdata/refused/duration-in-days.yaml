# refused: spec.breaker.maxOpenFor
# refused: from 1ms to 24h
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {maxOpenFor: 1d}
