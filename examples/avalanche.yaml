# Keeps a hung reviews Service from taking every worker of its callers. docs/guides/cascading-failure.md explains it.
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata:
  name: avalanche
spec:
  target:
    service: reviews
  timeout: 500ms            # no worker waits longer than this
  bulkhead:
    maxConcurrent: 4        # at most 4 of a caller's 8 workers wait on reviews
  fallback:                 # the page goes out without its reviews
    response:
      body: '{"id": "{{query.id}}", "reviews": [], "degraded": true}'
