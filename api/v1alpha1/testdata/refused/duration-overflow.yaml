# refused: spec.breaker.openFor
# refused: from 1ms to 24h
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {openFor: 99999999999h}
