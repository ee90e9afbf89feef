# A database, judged by the connection. Naming the Service captures its port 5432, which is otherwise left alone.
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata:
  name: postgres
spec:
  target:
    service: postgres
    protocol: TCP
  connectTimeout: 1s
  breaker:
    consecutiveFailures: 3
