# refused: remove key or protocol
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments, protocol: TCP}
  breaker: {key: {from: Path}}
