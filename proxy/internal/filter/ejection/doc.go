// Package ejection is outlier detection: it balances calls over a Service's endpoints, and ejects those that fail.
//
// Each endpoint has a breaker. The Pool decides which tripped endpoints may be out at once, and publishes the rest as
// an immutable rotation, from which the Filter chooses without the pool's lock.
package ejection
