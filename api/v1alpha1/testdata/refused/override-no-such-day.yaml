# refused: spec.override.until
# refused: with its zone
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  override: {state: Open, until: "2030-02-30T00:00:00Z"}
