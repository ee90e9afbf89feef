# refused: spec.target.service
# refused: write the Service's name alone
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: ""}
