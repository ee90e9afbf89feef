# refused: remove body or change status
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  fallback: {response: {status: 204, body: "{}"}}
