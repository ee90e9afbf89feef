# refused: spec.breaker.windowCalls
# refused: less than or equal to 10000
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {windowCalls: 10001}
