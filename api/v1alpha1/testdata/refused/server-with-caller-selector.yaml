# refused: remove callerSelector
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  enforceAt: Server
  callerSelector: {matchLabels: {app: checkout}}
