# refused: spec.fallback.service.name
# refused: in the policy's namespace
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  fallback: {service: {name: backup.billing}}
