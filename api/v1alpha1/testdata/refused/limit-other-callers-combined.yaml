# refused: remove scope or otherCallers
# refused: give each a limit of its own
# refused: remove key or otherCallers
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  enforceAt: Server
  rateLimits:
  - {name: a, requests: 5, otherCallers: true, scope: Namespace}
  - {name: b, requests: 5, otherCallers: true, callers: [{namespace: shop}]}
  - {name: c, requests: 5, otherCallers: true, key: {from: Path}}
