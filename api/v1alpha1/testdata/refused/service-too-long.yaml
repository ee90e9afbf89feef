# refused: spec.target.service: Too long
# refused: 63
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
