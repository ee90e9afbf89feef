# refused: spec.breaker
# refused: raise maxOpenFor or lower openFor
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {openFor: 1m, maxOpenFor: 30s}
