server:
  port: 8080
info.version: @project.version@
hystrix:
  # Every command
  command:
    default:
      execution.isolation:
        thread:
          timeoutInMilliseconds: 2500
      circuit-breaker:
        request-volume-threshold: 30
      circuitBreaker.sleepWindowInMilliseconds: ${SLEEP:15000}
      requestLog.enabled: false
    "[PaymentsClient#charge(Order,String[])]":
      execution.isolation.thread.timeoutInMilliseconds: 8000
    com.shop.Rates:
      execution.isolation.strategy: SEMAPHORE
      circuitBreaker.errorThresholdPercentage: 25
---
hystrix.threadpool.default:
  coreSize: 20
  maxQueueSize: 200
