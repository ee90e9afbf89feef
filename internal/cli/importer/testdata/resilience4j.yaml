spring.application.name: checkout
resilience4j.circuitbreaker:
  configs:
    default:
      registerHealthIndicator: true
      slidingWindowSize: 20
      waitDurationInOpenState: 10s
    patient:
      base-config: default
      failure-rate-threshold: 75
  instances:
    payments:
      minimumNumberOfCalls: 10
      recordExceptions:
        - java.io.IOException
        - java.util.concurrent.TimeoutException
    refunds:
      baseConfig: patient
      slidingWindowType: TIME_BASED
resilience4j:
  timelimiter.instances.payments.timeoutDuration: 2s
  bulkhead.instances.payments:
    maxConcurrentCalls: 40
  retry.instances.refunds:
    maxAttempts: 4
    waitDuration: PT0.2S
  ratelimiter.instances.payments:
    limitForPeriod: 100
    limitRefreshPeriod: 1m
    timeoutDuration: 0
