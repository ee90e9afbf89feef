package http1

import (
	"errors"
	"strings"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

var errChunk = errors.New("the chunked body is not valid: send each chunk as its size in hex, CRLF, its data and CRLF")

// chunkState is where in a chunked body the next byte falls.
type chunkState uint8

const (
	sizeStart chunkState = iota
	inSize
	afterSize
	inExtension
	sizeLF
	inData
	dataCR
	dataLF
	trailerStart
	inTrailerName
	inTrailerValue
	trailerLF
	finalLF
	chunksDone
	chunksMalformed
)

// chunkParser follows a chunked body, however it is split between reads.
type chunkParser struct {
	state chunkState
	size  int64
	// overhead is the bytes since the last data: a size line, and after the last one the trailers.
	overhead int
}

func (c *chunkParser) scan(p []byte, into *protocol.Copy) (n int, err error) {
	for n < len(p) && c.state < chunksDone {
		if c.state == inData {
			data := min(int64(len(p)-n), c.size)
			if into != nil {
				into.Add(p[n : n+int(data)])
			}
			n += int(data)
			if c.size -= data; c.size == 0 {
				c.state, c.overhead = dataCR, 0
			}
			continue
		}
		if c.state = c.step(p[n]); c.state == inTrailerName && into != nil {
			into.Release()
		}
		if c.overhead++; c.overhead > MaxHead {
			c.state = chunksMalformed
		}
		if c.state != chunksMalformed {
			n++
		}
	}
	if c.state == chunksMalformed {
		return n, errChunk
	}
	return n, nil
}

func (c *chunkParser) step(b byte) chunkState {
	switch c.state {
	case sizeStart, inSize, afterSize:
		return c.stepSize(b)
	case inExtension:
		return restOfLine(b, inExtension, sizeLF)
	case sizeLF:
		if c.size == 0 {
			return expect(b, '\n', trailerStart)
		}
		return expect(b, '\n', inData)
	case dataCR:
		return expect(b, '\r', dataLF)
	case dataLF:
		return expect(b, '\n', sizeStart)
	case trailerStart, inTrailerName:
		return c.stepTrailerName(b)
	case inTrailerValue:
		return restOfLine(b, inTrailerValue, trailerLF)
	case trailerLF:
		return expect(b, '\n', trailerStart)
	case finalLF:
		return expect(b, '\n', chunksDone)
	default:
		return chunksMalformed
	}
}

func (c *chunkParser) stepSize(b byte) chunkState {
	digit := strings.IndexByte("0123456789abcdefABCDEF", b)
	if digit >= 16 {
		digit -= 6
	}
	switch {
	case digit >= 0 && c.state != afterSize && c.size < maxLength/16:
		c.size = c.size*16 + int64(digit)
		return inSize
	case c.state == sizeStart:
		return chunksMalformed
	case isSpace(b):
		return afterSize
	case b == ';':
		return inExtension
	}
	return expect(b, '\r', sizeLF)
}

func (c *chunkParser) stepTrailerName(b byte) chunkState {
	switch {
	case b == '\r' && c.state == trailerStart:
		return finalLF
	case b == ':' && c.state == inTrailerName:
		return inTrailerValue
	case isNameByte[b]:
		return inTrailerName
	}
	return chunksMalformed
}

func restOfLine(b byte, within, atCR chunkState) chunkState {
	switch b {
	case '\r':
		return atCR
	case '\n':
		return chunksMalformed
	}
	return within
}

func expect(b, wanted byte, next chunkState) chunkState {
	if b != wanted {
		return chunksMalformed
	}
	return next
}
