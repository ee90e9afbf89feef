# Three ways to answer a GET with the reply to another. Requests must agree in every header but the tracing
# ones, so no user gets another's reply.
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata:
  name: sharing
spec:
  target:
    service: goods
  routes:
  - name: goods
    matches:
    - path: /goods
    coalesce: {}            # identical GETs that are in flight together become one call
    cache:
      ttl: 1m               # later ones get its reply, until a write to /goods succeeds
  - name: reviews
    matches:
    - path: /reviews
    fallback:
      stale:
        maxAge: 10m         # always ask, and give the last good reply if that fails
