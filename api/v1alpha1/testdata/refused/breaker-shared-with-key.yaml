# refused: spec.breaker
# refused: remove them or scope
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {scope: Namespace, key: {from: Path}}
