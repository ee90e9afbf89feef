# refused: remove timeout or streaming
# refused: remove retry.perTryTimeout or streaming
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: a, matches: [{path: "/users/{id}"}], streaming: true, timeout: 1s, retry: {perTryTimeout: 1s}}]
