package detect

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"testing"
)

var firstBytes = map[string]Protocol{
	"":                          Undecided,
	"P":                         Undecided,
	"PRI * HTTP/2.0\r\n":        Undecided,
	"GET /a":                    Undecided,
	"PROPFIND /a HTTP/1.1\r":    Undecided,
	"\x16":                      Undecided,
	http2Preface + "\x00":       HTTP2,
	"GET / HTTP/1.1\r\n":        HTTP1,
	"\r\nget * HTTP/1.0\r\nA":   HTTP1,
	"GET / HTTP/1.1\n":          HTTP1,
	"\x16\x03\x01":              TLS,
	"GET key\r\n":               Opaque,
	"GET / HTTP/2.0\r\n":        Opaque,
	"GET /\x00 HTTP/1.1\r\n":    Opaque,
	"PING":                      Opaque,
	"\r\n":                      Opaque,
	"*1\r\n":                    Opaque,
	"\x00\x00\x00\x08\x04\xd2/": Opaque,
	"SSH-2.0-OpenSSH\r\n":       Opaque,
}

func TestClient(t *testing.T) {
	for first, want := range firstBytes {
		if got := Client([]byte(first)); got != want {
			t.Errorf("%q is %d, want %d", first, got, want)
		}
	}
}

func FuzzClient(f *testing.F) {
	for first := range firstBytes {
		f.Add([]byte(first), []byte("more\r\n"))
	}
	f.Fuzz(func(t *testing.T, first, more []byte) {
		before := Client(first)
		if before == Undecided && bytes.Contains(bytes.TrimLeft(first, "\r\n"), []byte("\n")) && !matchesSoFar(first, http2Preface) {
			t.Fatal("a whole line decided nothing")
		}
		named := before != Undecided && before != Opaque && len(first) < 64<<10
		if after := Client(append(bytes.Clone(first), more...)); named && after != before {
			t.Fatalf("more bytes changed %d to %d", before, after)
		}
	})
}

// memoryConn is a connection that reads from and writes to memory.
type memoryConn struct {
	net.Conn
	in  io.Reader
	out bytes.Buffer
}

func (s *memoryConn) Read(p []byte) (int, error)  { return s.in.Read(p) }
func (s *memoryConn) Write(p []byte) (int, error) { return s.out.Write(p) }

func clientHello(name string) []byte {
	conn := &memoryConn{in: bytes.NewReader(nil)}
	_ = tls.Client(conn, &tls.Config{ServerName: name}).Handshake() // It fails for want of an answer.
	return conn.out.Bytes()
}

func inRecordsOf(size int, hello []byte) (records []byte) {
	for rest := hello[5:]; len(rest) > 0; rest = rest[min(size, len(rest)):] {
		part := rest[:min(size, len(rest))]
		records = append(append(records, recordHandshake, 3, 1, byte(len(part)>>8), byte(len(part))), part...)
	}
	return records
}

func TestServerName(t *testing.T) {
	for asked, want := range map[string]string{"api.example.com": "api.example.com", "127.0.0.1": ""} {
		whole := clientHello(asked)
		for _, hello := range [][]byte{whole, inRecordsOf(100, whole), inRecordsOf(3, whole)} {
			if name, complete := ServerName(hello); !complete || string(name) != want {
				t.Errorf("got %q, complete %t; want %q", name, complete, want)
			}
			for n := range hello {
				if _, complete := ServerName(hello[:n]); complete {
					t.Fatalf("complete after %d of %d bytes", n, len(hello))
				}
			}
		}
	}
}

func FuzzServerName(f *testing.F) {
	f.Add(clientHello("api.example.com"))
	f.Add(inRecordsOf(50, clientHello("a")))
	f.Add([]byte("\x16\x03\x01\x00\x04\x01\x00\x00\x00"))
	f.Add([]byte("\x17\x03\x03\x00\x01x"))
	f.Fuzz(func(t *testing.T, p []byte) {
		ours, _ := ServerName(p)
		_ = tls.Server(&memoryConn{in: bytes.NewReader(p)}, &tls.Config{
			GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
				if ours != nil && hello.ServerName != string(ours) {
					t.Errorf("the name is %q, and for crypto/tls %q", ours, hello.ServerName)
				}
				return nil, errors.ErrUnsupported
			},
		}).Handshake()
	})
}
