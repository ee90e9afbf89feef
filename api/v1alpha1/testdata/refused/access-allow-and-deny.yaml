# refused: set exactly one of allow and deny
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  enforceAt: Server
  access: {allow: [{namespace: shop}], deny: [{serviceAccount: reports}]}
