# refused: spec.target.host
# refused: such as api.example.com or *.example.com
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {host: "api.*.com"}
