# refused: spec.routes[0]
# refused: collapse.key names a path parameter
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: a, matches: [{path: "/users/{id}"}], collapse: {key: {from: PathParam, name: user}, batchPath: "/u?i={{keys}}", keyField: id}}]
