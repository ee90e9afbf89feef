// Package integration tests the plugin's overrides, doctor and version against a real API server and operator.
// Its specs break the install in turn, so they share it with no other suite.
package integration
