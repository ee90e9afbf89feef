package http1

import (
	"errors"
	"strings"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

var errChunk = errors.New("the chunked body is not valid: send each chunk as its size in hex, CRLF, its data and CRLF")

// place is where in a chunked body the next byte falls.
type place uint8

const (
	sizeStart place = iota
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
	chunksBroken
)

// chunks follows a chunked body, however it is split between reads.
type chunks struct {
	at   place
	size int64
	// overhead is the bytes since the last data: a size line, and after the last one the trailers.
	overhead int
}

func (c *chunks) scan(p []byte, into *protocol.Copy) (n int, err error) {
	for n < len(p) && c.at < chunksDone {
		if c.at == inData {
			data := min(int64(len(p)-n), c.size)
			if into != nil {
				into.Add(p[n : n+int(data)])
			}
			n += int(data)
			if c.size -= data; c.size == 0 {
				c.at, c.overhead = dataCR, 0
			}
			continue
		}
		if c.at = c.step(p[n]); c.at == inTrailerName && into != nil {
			into.Release()
		}
		if c.overhead++; c.overhead > MaxHead {
			c.at = chunksBroken
		}
		if c.at != chunksBroken {
			n++
		}
	}
	if c.at == chunksBroken {
		return n, errChunk
	}
	return n, nil
}

func (c *chunks) step(b byte) place {
	switch c.at {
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
		return chunksBroken
	}
}

func (c *chunks) stepSize(b byte) place {
	digit := strings.IndexByte("0123456789abcdefABCDEF", b)
	if digit >= 16 {
		digit -= 6
	}
	switch {
	case digit >= 0 && c.at != afterSize && c.size < maxLength/16:
		c.size = c.size*16 + int64(digit)
		return inSize
	case c.at == sizeStart:
		return chunksBroken
	case isSpace(b):
		return afterSize
	case b == ';':
		return inExtension
	}
	return expect(b, '\r', sizeLF)
}

func (c *chunks) stepTrailerName(b byte) place {
	switch {
	case b == '\r' && c.at == trailerStart:
		return finalLF
	case b == ':' && c.at == inTrailerName:
		return inTrailerValue
	case inName[b]:
		return inTrailerName
	}
	return chunksBroken
}

func restOfLine(b byte, within, atCR place) place {
	switch b {
	case '\r':
		return atCR
	case '\n':
		return chunksBroken
	}
	return within
}

func expect(b, wanted byte, next place) place {
	if b != wanted {
		return chunksBroken
	}
	return next
}
