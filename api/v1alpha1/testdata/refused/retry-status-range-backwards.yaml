# refused: spec.retry.httpStatuses[0]
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  retry: {httpStatuses: [504-502]}
