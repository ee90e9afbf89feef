// Package proxy wires the sidecar together: it listens, chooses each connection's relay, and drains.
//
// A connection's way: server.go accepts it, its door says where it is going, targets finds its policy, connection.go
// reads its first bytes and hands it to http1, http2 or tcp, and each call then runs through a pipeline of filters.
// sidecar.go runs this in a pod, with capture and the feed; standalone.go runs it with a file of rules and one upstream.
//
// The sidecar runs on Linux only, and nothing below this folder imports Kubernetes.
package proxy
