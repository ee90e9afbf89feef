# refused: lower perTryTimeout
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  timeout: 1s
  retry: {perTryTimeout: 2s}
