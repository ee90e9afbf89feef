# refused: use from PathParam or Query
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: a, matches: [{path: "/users/{id}"}], collapse: {key: {from: Header, name: id}, batchPath: "/u?i={{keys}}", keyField: id}}]
