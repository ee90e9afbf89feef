# refused: spec.breaker.key
# refused: name is missing
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {key: {from: Header}}
