# refused: collapse.batchPath
# refused: holds {{keys}} once
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: a, matches: [{path: "/users/{id}"}], collapse: {key: {from: PathParam, name: id}, batchPath: "/users", keyField: id}}]
