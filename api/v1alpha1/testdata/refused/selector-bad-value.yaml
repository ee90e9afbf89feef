# refused: spec.callerSelector.matchLabels
# refused: write a label's value
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  callerSelector: {matchLabels: {app: "checkout-*"}}
