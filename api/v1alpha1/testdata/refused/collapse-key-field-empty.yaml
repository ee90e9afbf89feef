# refused: spec.collapse.keyField
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  collapse: {key: {from: Query, name: id}, batchPath: "/u?i={{keys}}", keyField: ""}
