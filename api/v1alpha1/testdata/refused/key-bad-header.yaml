# refused: such as X-Tenant
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {key: {from: Header, name: "X-Tenant: a"}}
