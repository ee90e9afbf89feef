# refused: spec.target.serviceSelector.matchExpressions[0]
# refused: give values with the operators In and NotIn
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target:
    serviceSelector: {matchExpressions: [{key: tier, operator: In}]}
