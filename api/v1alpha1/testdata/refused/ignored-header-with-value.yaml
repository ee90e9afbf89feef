# refused: spec.coalesce.ignoreHeaders[0]
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  coalesce: {ignoreHeaders: ["A: b"]}
