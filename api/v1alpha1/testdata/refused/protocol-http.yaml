# refused: spec.target.protocol
# refused: supported values: "Auto", "TCP"
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments, protocol: HTTP}
