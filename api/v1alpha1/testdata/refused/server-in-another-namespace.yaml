# refused: remove target.namespace
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments, namespace: billing}
  enforceAt: Server
