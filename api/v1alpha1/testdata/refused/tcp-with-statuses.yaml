# refused: codes in failures
# refused: codes in retry
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments, protocol: TCP}
  failures: {httpStatuses: [429]}
  retry: {grpcCodes: [ABORTED]}
