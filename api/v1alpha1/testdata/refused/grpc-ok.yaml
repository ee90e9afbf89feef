# refused: spec.failures.ignoredGRPCCodes[0]
# refused: Unsupported value: "OK"
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  failures: {ignoredGRPCCodes: [OK]}
