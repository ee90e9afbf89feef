# refused: spec.target.host
# refused: with no scheme, path or final dot
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {host: "https://api.example.com/v1"}
