# refused: spec.access.allow[1]
# refused: this names nobody
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  enforceAt: Server
  access: {allow: [{namespace: shop}, {}]}
