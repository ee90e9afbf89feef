# refused: spec.target.port
# refused: write a number from 1 to 65535 without quotes
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments, port: 4294967376}
