# refused: spec.target
# refused: write port as a number
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {host: api.example.com, port: https}
