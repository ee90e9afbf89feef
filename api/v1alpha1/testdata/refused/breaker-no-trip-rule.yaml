# refused: spec.breaker
# refused: disable: [breaker]
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {failurePercent: 0, slowCalls: {percent: 0}}
