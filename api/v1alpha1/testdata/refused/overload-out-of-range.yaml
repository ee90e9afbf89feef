# refused: spec.overload.maxConcurrent
# refused: spec.overload.maxNodeCPUPercent
# refused: spec.overload.maxMeanLatency
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata: {name: payments}
spec:
  target: {service: payments}
  enforceAt: Server
  overload: {maxConcurrent: 0, maxNodeCPUPercent: 101, maxMeanLatency: 0s}
