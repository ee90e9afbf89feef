// Package sidecartest runs the real sidecar on loopback, for the tests of the filters, the relays and package proxy.
//
// A test starts a backend (HTTPServer, GRPCServer, or Listen for raw TCP), puts a sidecar in front of it (StartSidecar, or
// StartPod for the inbound side with a feed), applies a policy, and makes calls:
//
//	s := StartSidecar(t, HTTPServer(t, EchoesStatus)).Apply(OpensAfter(1))
//	Gets(t, s.Client(), "http://payments/500", 500, 503)
//
// Every wait is bounded by WaitLimit. This package imports the whole sidecar, so a test that uses it is in an external
// test package (retry_test, not retry), which dot-imports it and calls Main from its TestMain.
package sidecartest
