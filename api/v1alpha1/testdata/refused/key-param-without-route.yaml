# refused: breaker.key names a path parameter
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {key: {from: PathParam, name: id}}
