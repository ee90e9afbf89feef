# refused: spec.breaker
# refused: keep one
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {window: 10s, windowCalls: 100}
