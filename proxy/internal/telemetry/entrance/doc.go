// Package entrance links an outbound call to the inbound call that it is made for, by the IDs in their tracing headers.
//
// An outbound call's entrance is a prefix of that inbound call's path, such as /checkout. Rate limits and statistics use it.
// Where several inbound calls could be the one, it is the prefix that they have in common, so it may be vague but is never wrong.
package entrance
