version: "2"

run:
  build-tags: [e2e]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
  - bidichk
  - copyloopvar
  - durationcheck
  - errorlint
  - forbidigo
  - ginkgolinter
  - gocheckcompilerdirectives
  - gocritic
  - gocyclo
  - intrange
  - makezero
  - misspell
  - modernize
  - nolintlint
  - revive
  - unconvert
  - unparam
  - usestdlibvars
  - wastedassign
  settings:
    errcheck:
      # Setting a deadline fails only on a closed connection, which the next read or write reports.
      exclude-functions:
      - (net.Conn).SetDeadline
      - (net.Conn).SetReadDeadline
      - (net.Conn).SetWriteDeadline
    forbidigo:
      analyze-types: true
      forbid:
      - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
        msg: an algorithm takes the time as an argument, so that tests can step it
    gocyclo:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
      - name: blank-imports
      - name: context-as-argument
        arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
      - name: dot-imports
        arguments: [{allowedPackages: [github.com/onsi/ginkgo/v2, github.com/onsi/gomega, github.com/fusebox-operator/fusebox/proxy/internal/sidecartest]}]
      - name: error-naming
      - name: error-return
      - name: error-strings
      - name: indent-error-flow
      - name: package-comments
      - name: receiver-naming
      - name: superfluous-else
      - name: unreachable-code
      - name: var-naming
  exclusions:
    generated: lax
    presets: [std-error-handling]
    rules:
    - linters: [forbidigo]
      path-except: ^proxy/internal/filter/(breaker/machine.*|ratelimit/(gate.*|window))\.go$
    - linters: [forbidigo]
      path: _test\.go$
    # This is the shared half of two Ginkgo suites.
    - linters: [staticcheck]
      path: ^internal/testenv/policytest/
      text: ST1001

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
