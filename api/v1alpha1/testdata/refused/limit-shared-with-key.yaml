# refused: remove scope or key
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  rateLimits: [{name: a, requests: 5, scope: Namespace, key: {from: Path}}]
