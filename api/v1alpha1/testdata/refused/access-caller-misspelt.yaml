# refused: spec.access.deny[0].serviceAccount
# refused: its namespace goes in namespace
# refused: spec.access.deny[1].namespace
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  enforceAt: Server
  access: {deny: [{serviceAccount: shop/checkout}, {namespace: "*"}]}
