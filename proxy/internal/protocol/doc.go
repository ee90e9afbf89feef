// Package protocol is the meeting point of relays, which speak a protocol and know no rule, and filters,
// which enforce a rule and know no protocol. A relay presents each HTTP request, gRPC call or TCP
// connection as an Exchange to the Handler that its Router names.
package protocol
