package detect

import "bytes"

// HostHeader returns the value of the Host header, if an HTTP/1 request's first bytes hold all of it.
func HostHeader(p []byte) []byte {
	head, _, _ := bytes.Cut(p, []byte("\r\n\r\n"))
	for line := range bytes.Lines(p[:min(len(p), len(head)+len("\r\n"))]) {
		name, value, _ := bytes.Cut(line, []byte(":"))
		if bytes.EqualFold(name, []byte("host")) && bytes.HasSuffix(value, []byte("\n")) {
			return bytes.TrimSpace(value)
		}
	}
	return nil
}
