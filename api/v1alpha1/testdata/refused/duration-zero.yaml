# refused: spec.connectTimeout
# refused: from 1ms to 24h
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  connectTimeout: 0s
