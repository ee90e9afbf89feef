# refused: spec.failures.httpStatuses[1]
# refused: write a status from 100 to 599
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  failures: {httpStatuses: [429, 50x]}
