# refused: has no bulkhead
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: a, matches: [{path: "/users/{id}"}], disable: [bulkhead], failures: {bulkheadRejections: true}}]
  bulkhead: {maxConcurrent: 1}
