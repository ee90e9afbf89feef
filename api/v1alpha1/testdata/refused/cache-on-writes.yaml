# refused: take only GET and HEAD
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: a, matches: [{methods: [POST]}], cache: {ttl: 1s}}]
