# refused: a path that starts with / for Path
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  rateLimits: [{name: a, requests: 5, key: {from: Path}, exceptions: [{value: shop.v1.Payments/Charge, requests: 9}]}]
