package http1

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"testing"
)

var afterFirstLine = []string{
	"\r\n",
	"Host: a\r\nContent-Length: 3\r\n\r\nabcGET / HTTP/1.1\r\n\r\n",
	"Content-Length: 1\r\ncontent-length: 1 \r\n\r\nab",
	"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
	"Content-Length: 0x1\r\n\r\nab",
	"Content-Length : 1\r\n\r\nab",
	"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
	"Transfer-Encoding: chunked\r\n\r\n3;a=b\r\nabc\r\nA \r\n0123456789\r\n0\r\nT: v\r\n\r\nnext",
	"Transfer-Encoding: chun\u212aed\r\n\r\n0\r\n\r\n",
	"Transfer-Encoding: chunked\r\n\r\n1\na\r\n0\r\n\r\n",
	"Transfer-Encoding: chunked\r\n\r\nffffffffffffffff1\r\na\r\n0\r\n\r\n",
	"A: b\r\n Content-Length: 1\r\n\r\nab",
	"A: b\rContent-Length: 1\r\n\r\nab",
	"A: b\n\nab",
}

// endOf finds where the first message ends, as the relay does when the bytes come step at a time.
// It returns -1 for a message that it refuses or that is not complete.
func endOf(p []byte, step int, isResponse bool) int {
	h, have := head{isResponse: isResponse}, 0
	for !h.complete {
		if have == len(p) {
			return -1
		}
		if have = min(have+step, len(p)); h.read(p[:have]) != nil {
			return -1
		}
	}
	b, err := requestBody(&h)
	if isResponse && h.interim() {
		return h.size
	} else if isResponse {
		b, err = responseBody(&head{}, &h)
	}
	end := h.size
	for err == nil && !b.done() && end < len(p) {
		var n int
		n, err = b.scan(p[end:min(end+step, len(p))], nil)
		end += n
	}
	if err != nil || !b.done() && b.framing != byClose {
		return -1
	}
	return end
}

// endByNetHTTP is endOf as net/http sees it.
func endByNetHTTP(p []byte, isResponse bool) int {
	source := bytes.NewReader(p)
	buffered := bufio.NewReader(source)
	var body io.ReadCloser
	if isResponse {
		response, err := http.ReadResponse(buffered, nil)
		if err != nil {
			return -1
		}
		body = response.Body
	} else {
		request, err := http.ReadRequest(buffered)
		if err != nil {
			return -1
		}
		body = request.Body
	}
	defer body.Close()
	if _, err := io.Copy(io.Discard, body); err != nil {
		return -1
	}
	return len(p) - source.Len() - buffered.Buffered()
}

func fuzzFraming(f *testing.F, isResponse bool, firstLines ...string) {
	for _, first := range firstLines {
		for i, rest := range afterFirstLine {
			f.Add([]byte(first+"\r\n"+rest), uint8(i))
		}
	}
	f.Fuzz(func(t *testing.T, p []byte, step uint8) {
		p = p[:min(len(p), MaxHead-1)]
		ours := endOf(p, len(p), isResponse)
		if split := endOf(p, 1+int(step), isResponse); split != ours {
			t.Fatalf("it ends at %d when whole, and at %d in pieces", ours, split)
		}
		if theirs := endByNetHTTP(p, isResponse); ours >= 0 && theirs >= 0 && ours != theirs {
			t.Fatalf("it ends at %d, and for net/http at %d", ours, theirs)
		}
		if ours >= 0 && !isResponse && Recognize(p) != IsRequest {
			t.Fatal("a valid request is not recognised")
		}
	})
}

func FuzzRequest(f *testing.F) {
	fuzzFraming(f, false, "POST /a?b HTTP/1.1", "PUT * HTTP/1.0", "\r\nGET / HTTP/1.1")
}

func FuzzResponse(f *testing.F) {
	fuzzFraming(f, true, "HTTP/1.1 200 OK", "HTTP/1.0 500", "HTTP/1.1 304 Not Modified", "HTTP/1.1 103 Early Hints")
}

func FuzzChunks(f *testing.F) {
	const head = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
	for _, seed := range []string{
		"0\r\n\r\n", "1;x\r\na\r\n000\r\nA: b\r\n\r\nmore", "1 \r\na\r\n0\r\n\r\n", "1\r\nab\r\n", "0\r\nA\r\n\r\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		p := append([]byte(head), body...)
		ours, theirs := endOf(p, 1, false), endByNetHTTP(p, false)
		if ours != endOf(p, len(p), false) || ours >= 0 && theirs >= 0 && ours != theirs {
			t.Fatalf("it ends at %d, and for net/http at %d", ours, theirs)
		}
	})
}

// The fuzzers compare only where both accept, so this shows that they do.
func TestTheSeedsEndWhereTheyShould(t *testing.T) {
	const first = "POST / HTTP/1.1\r\n"
	for seed, after := range map[int]string{0: "", 1: "GET / HTTP/1.1\r\n\r\n", 2: "b", 7: "next"} {
		p := []byte(first + afterFirstLine[seed])
		if want := len(p) - len(after); endOf(p, 1, false) != want || endByNetHTTP(p, false) != want {
			t.Errorf("%q ends at %d, and for net/http at %d; want %d", p, endOf(p, 1, false), endByNetHTTP(p, false), want)
		}
	}
}

func TestEndlessChunkLinesAreRefused(t *testing.T) {
	for _, start := range []string{"1;", "0", "0\r\nA: "} {
		var c chunkParser
		if _, err := c.scan(append([]byte(start), bytes.Repeat([]byte("0"), MaxHead)...), nil); err == nil {
			t.Errorf("%q and 64 KiB more passed", start)
		}
	}
}
