# refused: breaker is both set
# refused: ejection is both set
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  disable: [breaker, ejection]
  breaker: {}
  ejection: {}
