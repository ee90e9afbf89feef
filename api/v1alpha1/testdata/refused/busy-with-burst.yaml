# refused: so it cannot shape these
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  rateLimits: [{name: l, requests: 5, burst: 6, whileBusy: r}]
  routes: [{name: r, matches: [{}]}]
