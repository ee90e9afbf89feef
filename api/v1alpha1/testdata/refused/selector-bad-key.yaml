# refused: spec.callerSelector.matchLabels
# refused: write each key as a label's name
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  callerSelector: {matchLabels: {"my app": checkout}}
