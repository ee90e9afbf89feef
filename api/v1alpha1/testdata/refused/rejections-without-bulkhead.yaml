# refused: there is no bulkhead
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  failures: {bulkheadRejections: true}
