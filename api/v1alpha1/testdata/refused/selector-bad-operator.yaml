# refused: spec.callerSelector.matchExpressions[0].operator
# refused: supported values: "In"
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  callerSelector: {matchExpressions: [{key: app, operator: Equals, values: [a]}]}
