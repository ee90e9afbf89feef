# refused: spec.access.deny
# refused: would deny nobody
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  enforceAt: Server
  access: {deny: []}
