# refused: unknown field "spec.callerSelector.app"
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  callerSelector: {app: checkout}
