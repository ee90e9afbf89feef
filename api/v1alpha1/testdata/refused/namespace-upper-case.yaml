# refused: spec.target.namespace
# refused: in lower case
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments, namespace: Billing}
