# refused: spec.breaker.window
# refused: from 100ms to 24h
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {window: 99ms}
