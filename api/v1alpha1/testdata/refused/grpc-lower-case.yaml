# refused: spec.failures.grpcCodes[0]
# refused: "UNAVAILABLE"
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  failures: {grpcCodes: [unavailable]}
