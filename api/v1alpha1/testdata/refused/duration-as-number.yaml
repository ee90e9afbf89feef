# refused: spec.breaker.openFor
# refused: must be of type string
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {openFor: 5}
