// Package fallback is the filter that answers a call which was refused, timed out or failed: with the last good
// response, from another Service, or with a response written in the policy, whichever can first.
//
// It stands before the breaker, so a failure has been counted by the time that it is replaced.
package fallback
