# refused: spec.target.service
# refused: its namespace goes in target.namespace
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments.shop.svc}
