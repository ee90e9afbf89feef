# refused: set enforceAt: Server or remove access
# refused: set enforceAt: Server or remove overload
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  access: {allow: [{namespace: shop}]}
  overload: {maxConcurrent: 10}
