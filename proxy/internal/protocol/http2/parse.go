package http2

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2/hpack"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// maxHost is more than any DNS name and port.
const maxHost = 512

// requestInfo is what the relay needs to know of a request's head.
type requestInfo struct {
	host                                     string
	length                                   int64
	timeout                                  time.Duration
	isGRPC, isHead, hasBody, expectsContinue bool
	// malformed says what is wrong with the head, and is empty if nothing is.
	malformed string
}

func parseRequest(b *headerBlock) requestInfo {
	r := requestInfo{length: unknownLength}
	var method, path, scheme string
	for i, f := range b.fields {
		if !isValidField(f) {
			r.malformed = "A request header has an illegal name or value: use lower-case names, and values with no CR, LF or NUL."
		}
		if f.IsPseudo() && i > 0 && !b.fields[i-1].IsPseudo() {
			r.malformed = "A pseudo-header follows an ordinary header: send the pseudo-headers first."
		}
		switch f.Name {
		case ":method":
			method = f.Value
		case ":path":
			path = f.Value
		case ":scheme":
			scheme = f.Value
		case ":authority", "host":
			if r.host == "" {
				r.host = f.Value
			}
		case "content-type":
			r.isGRPC = isGRPCContentType(f.Value)
		case "grpc-timeout":
			r.timeout = parseGRPCTimeout(f.Value)
		case "expect":
			r.expectsContinue = strings.EqualFold(f.Value, "100-continue")
		case "content-length":
			length := parseLength(f.Value)
			conflicts := r.length != unknownLength && r.length != length
			if length == unknownLength || conflicts {
				r.malformed = "The request's content-length is not one number: send it once, in digits."
			}
			r.length = length
		}
	}
	hasTarget := method == http.MethodConnect || path != "" && scheme != ""
	if method == "" || !hasTarget {
		r.malformed = "The request lacks :method, :scheme or :path: send all three."
	}
	r.isHead, r.hasBody = method == http.MethodHead, !b.endsStream && r.length != 0
	if !r.isGRPC {
		r.timeout = 0
	}
	return r
}

// isValidField applies RFC 9113's rules for every field. Finer points are left to the server.
func isValidField(f hpack.HeaderField) bool {
	name := strings.TrimPrefix(f.Name, ":")
	for i := range len(name) {
		if c := name[i]; 'A' <= c && c <= 'Z' || !httpguts.IsTokenRune(rune(c)) {
			return false
		}
	}
	for i := range len(f.Value) {
		if c := f.Value[i]; c <= '\r' && (c == '\r' || c == '\n' || c == 0) {
			return false
		}
	}
	return name != ""
}

// responseInfo is what the relay needs to know of a response's head or trailers.
type responseInfo struct {
	// status is 0 if there is none, and badStatus if it is not three digits.
	status  int
	length  int64
	grpc    spec.GRPCCode
	hasGRPC bool
}

const badStatus = -1

func parseResponse(b *headerBlock) responseInfo {
	r := responseInfo{length: unknownLength}
	for _, f := range b.fields {
		switch f.Name {
		case ":status":
			r.status = badStatus
			if len(f.Value) == 3 {
				r.status = int(parseLength(f.Value))
			}
		case "content-length":
			r.length = parseLength(f.Value)
		case "grpc-status":
			r.grpc, r.hasGRPC = spec.ParseGRPCStatus(f.Value), true
		}
	}
	return r
}

// parseLength returns unknownLength for anything but digits.
func parseLength(value string) int64 {
	n, err := strconv.ParseUint(value, 10, 63)
	if err != nil {
		return unknownLength
	}
	return int64(n)
}
