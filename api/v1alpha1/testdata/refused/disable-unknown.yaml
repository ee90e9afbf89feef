# refused: spec.disable[0]
# refused: supported values
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  disable: [failures]
