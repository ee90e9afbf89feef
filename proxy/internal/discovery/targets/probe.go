package targets

import (
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// This file tells the kubelet's probes from other inbound calls, so that they can pass every rule.
//
// A node's addresses are also those of traffic that it has masqueraded, such as a NodePort's. So no more
// passes than the pod has declared, and nothing that could carry another call behind it.

const grpcHealthCheck = "/grpc.health.v1.Health/Check"

// PortProbes is the probes that a pod declares on one port. With neither field set, they are connections that say nothing.
type PortProbes struct {
	// Targets is each request's path and query, as the kubelet sends them.
	Targets []string
	TLS     bool
}

// Probes is a pod's probes, by port.
type Probes map[uint16]*PortProbes

// Add takes one probe: PORT, PORT/PATH or tls:PORT.
func (d Probes) Add(text string) error {
	text, tls := strings.CutPrefix(text, "tls:")
	digits, path, hasPath := strings.Cut(text, "/")
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || number == 0 || tls && hasPath {
		return errors.New("write PORT, PORT/PATH or tls:PORT, with a port from 1 to 65535")
	}
	port := d[uint16(number)]
	if port == nil {
		port = new(PortProbes)
		d[uint16(number)] = port
	}
	if port.TLS = port.TLS || tls; hasPath {
		port.Targets = append(port.Targets, asSent("/"+path))
	}
	return nil
}

// asSent escapes a path as the kubelet does, which takes what is no URL to be all path.
func asSent(path string) string {
	u, err := url.Parse(path)
	if err != nil {
		u = &url.URL{Path: path}
	}
	return u.RequestURI()
}

// Requests reports whether any of the probes is a request in the clear. p may be nil.
func (p *PortProbes) Requests() bool { return p != nil && len(p.Targets) > 0 }

// Has reports whether a call from the node is one of the probes. p may be nil.
func (p *PortProbes) Has(x protocol.Exchange) bool {
	if !p.Requests() || x.Info().Kind != protocol.HTTP {
		return false
	}
	r := x.Request()
	plain := string(r.Method) == "GET" && !r.HasBody
	health := string(r.Method) == "POST" && r.GRPC && string(r.Target) == grpcHealthCheck
	return (plain || health) && !r.Upgrade && slices.ContainsFunc(p.Targets, func(target string) bool { return target == string(r.Target) })
}
