# refused: spec.access.allow
# refused: would deny everyone
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  enforceAt: Server
  access: {allow: []}
