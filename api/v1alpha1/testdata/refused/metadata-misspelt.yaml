# refused: unknown field "metadata.label"
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments, label: {a: b}}
spec:
  target: {service: payments}
