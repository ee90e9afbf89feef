//go:build linux

package load

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
)

const (
	maxHead = 8 << 10
	// chunk is the most that one read or write moves.
	chunk = 256 << 10
	// period is prime, so that a buffer which a proxy drops or repeats shifts the pattern.
	period = 65521
)

var pattern = func() []byte {
	block := make([]byte, period)
	_, _ = rand.NewChaCha8([32]byte{}).Read(block) // It never fails.
	return bytes.Repeat(block, chunk/period+2)
}()

// body returns up to chunk bytes of every message's body, from an offset.
func body(offset, size int) []byte {
	return pattern[offset%period:][:min(size, chunk)]
}

// message is an HTTP/1 request or response as it arrives.
type message struct {
	head             []byte
	headDone         bool
	id               int // X-Request-Id, which the backend echoes
	closes           bool
	length, received int
}

func (m *message) reset() { *m = message{head: m.head[:0]} }

// take consumes data and reports whether the message is whole. Nothing here pipelines, so no bytes may follow it.
func (m *message) take(data []byte, patterned bool) (bool, error) {
	if !m.headDone {
		before := len(m.head)
		m.head = append(m.head, data[:min(len(data), maxHead-before)]...)
		end := bytes.Index(m.head, []byte("\r\n\r\n"))
		if end < 0 {
			if len(m.head) == maxHead {
				return false, fmt.Errorf("a head is longer than %d bytes", maxHead)
			}
			return false, nil
		}
		m.head, m.headDone, data = m.head[:end], true, data[end+4-before:]
		if err := m.parseHead(); err != nil {
			return false, fmt.Errorf("%w in %q", err, m.head)
		}
	}
	if len(data) > m.length-m.received {
		return false, fmt.Errorf("more bytes came than %q announced", m.head)
	}
	if patterned && !bytes.Equal(data, body(m.received, len(data))) {
		return false, fmt.Errorf("the body of %q is not what was sent, at or after byte %d", m.head, m.received)
	}
	m.received += len(data)
	return m.received == m.length, nil
}

func (m *message) parseHead() (err error) {
	for line := range bytes.Lines(m.head) {
		name, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimSpace(value)
		switch {
		case is(name, "content-length"):
			m.length, err = strconv.Atoi(string(value))
		case is(name, "x-request-id"):
			m.id, err = strconv.Atoi(string(value))
		case is(name, "connection"):
			m.closes = is(value, "close")
		case is(name, "transfer-encoding"):
			err = errors.New("the body lost its length")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func is(text []byte, want string) bool {
	return len(text) == len(want) && bytes.EqualFold(text, []byte(want))
}

func appendField(head []byte, name string, value int) []byte {
	head = append(append(head, name...), ": "...)
	return append(strconv.AppendInt(head, int64(value), 10), "\r\n"...)
}
