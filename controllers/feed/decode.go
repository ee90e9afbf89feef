package feed

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	// maxObjects is well above what a sidecar can fit in a message. Decoded, an empty one is a hundred times the size.
	maxObjects = 1 << 15
	// maxSpareStats bounds the room that is kept from one message for the next.
	maxSpareStats = 256
)

var (
	errTooManyObjects = refusal{pastLimit, fmt.Sprintf("%v: the limit is %d objects", spec.ErrMessageTooLarge, maxObjects)}
	// spareMessages is for their Stats, which would be half of all the leader's garbage.
	spareMessages = sync.Pool{New: func() any { return new(spec.SidecarMessage) }}
)

// withMessage decodes a line for use, which must keep neither the message nor its Stats.
func withMessage(line []byte, use func(*spec.SidecarMessage) error) error {
	if hasTooManyObjects(line) {
		return errTooManyObjects
	}
	message := spareMessages.Get().(*spec.SidecarMessage)
	defer func() {
		if clear(message.Stats); cap(message.Stats) <= maxSpareStats {
			*message = spec.SidecarMessage{Stats: message.Stats[:0]}
			spareMessages.Put(message)
		}
	}()
	if err := decode(line, message); err != nil {
		return err
	}
	return use(message)
}

// decode is the leader's largest cost, and this library takes half the time of encoding/json.
func decode[M spec.FeedMessage](line []byte, into *M) error {
	if err := json.Unmarshal(line, into); err != nil {
		return refusal{pastLimit, fmt.Sprintf("%v: %.200s", spec.ErrMessageMalformed, err.Error())}
	}
	return nil
}

// hasTooManyObjects counts nulls too, since in a list each stands for one.
func hasTooManyObjects(line []byte) bool {
	if len(line) <= maxObjects*len("{}") {
		return false
	}
	tokens := jsontext.NewDecoder(bytes.NewBuffer(line))
	for objects := 0; objects <= maxObjects; {
		token, err := tokens.ReadToken()
		if err != nil {
			return false // The end, or a fault that decoding will stop at too.
		}
		if kind := token.Kind(); kind == '{' || kind == 'n' {
			objects++
		}
	}
	return true
}
