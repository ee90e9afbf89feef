# refused: a key from Caller or ClientIP in rateLimits
# refused: a breaker.key from Caller or ClientIP
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  breaker: {key: {from: Caller}}
  rateLimits: [{name: a, requests: 5, key: {from: ClientIP}}]
