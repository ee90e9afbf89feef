# refused: remove fallback or protocol
# refused: remove cache or protocol
# refused: remove coalesce or protocol
# refused: remove collapse or protocol
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments, protocol: TCP}
  fallback: {response: {}}
  cache: {ttl: 1s}
  coalesce: {}
  collapse: {key: {from: Query, name: id}, batchPath: "/u?i={{keys}}", keyField: id}
