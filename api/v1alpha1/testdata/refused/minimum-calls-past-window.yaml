# refused: spec.breaker
# refused: lower minimumCalls or raise windowCalls
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {windowCalls: 10, minimumCalls: 11}
