# refused: spec.breaker.windowCalls
# refused: greater than or equal to 1
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {windowCalls: 0}
