# refused: metadata.name
# refused: lowercase
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: Payments}
spec:
  target: {service: payments}
