# refused: remove burst, warmUp and queue
# refused: remove key, otherCallers and scope
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  rateLimits: [{name: a, requests: 5, whileBusy: write, queue: {}, scope: Namespace}]
  routes: [{name: write, matches: [{methods: [POST]}]}]
