apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  name: payments
  namespace: shop
spec:
  host: payments.shop.svc.cluster.local
  trafficPolicy:
    tls:
      mode: ISTIO_MUTUAL
    connectionPool:
      tcp:
        maxConnections: 100
        connectTimeout: 500ms
      http:
        http1MaxPendingRequests: 10
    # A bad pod leaves for a minute
    outlierDetection:
      consecutive5xxErrors: 7
      interval: 5s
      baseEjectionTime: 1m
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: payments
  namespace: shop
spec:
  hosts:
  - payments
  http:
  - name: charge
    match:
    - uri:
        prefix: /charge/
      method:
        exact: POST
    timeout: 5s
    retries:
      attempts: 0
    route:
    - destination:
        host: payments
  - timeout: 2s
    retries:
      attempts: 3
      perTryTimeout: 500ms
      retryOn: gateway-error,connect-failure,429
    route:
    - destination:
        host: payments
