# refused: every gRPC call is a POST
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  routes: [{name: a, matches: [{methods: [GET], grpc: {}}]}]
