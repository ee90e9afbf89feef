# refused: spec.failures.abandonedAfter
# refused: 0s turns it off
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  failures: {abandonedAfter: -1s}
