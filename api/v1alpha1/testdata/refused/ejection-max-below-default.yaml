# refused: spec.ejection
# refused: raise maxEjectFor
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  ejection: {maxEjectFor: 5s}
