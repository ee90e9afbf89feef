# refused: spec.callerSelector.matchExpressions[0].key
# refused: write a label's name
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  callerSelector: {matchExpressions: [{key: a/b/c, operator: Exists}]}
