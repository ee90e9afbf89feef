package feed

import (
	"bytes"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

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

var errTooManyObjects = refusal{pastLimit, fmt.Sprintf("%v: the limit is %d objects", spec.ErrMessageTooLarge, maxObjects)}

// decoder reads every stream's messages, in their order of arrival, on all cores but one. So a backlog of reports,
// as each garbage collection causes, waits here and not for a core, where an edit would have to queue behind it.
type decoder struct {
	cores   slots
	waiting atomic.Int64
	// spare keeps messages for their Stats, which would be half of all the leader's garbage.
	spare sync.Pool
}

func newDecoder() *decoder {
	return &decoder{cores: make(slots, max(1, runtime.GOMAXPROCS(0)-1)), spare: sync.Pool{New: func() any { return new(spec.SidecarMessage) }}}
}

// withMessage decodes a line for use, which may block, but must keep neither the message nor its Stats.
func (d *decoder) withMessage(line []byte, use func(*spec.SidecarMessage)) error {
	message, err := d.decodeInTurn(line)
	if err != nil {
		return err
	}
	use(message)
	if clear(message.Stats); cap(message.Stats) <= maxSpareStats {
		*message = spec.SidecarMessage{Stats: message.Stats[:0]}
		d.spare.Put(message)
	}
	return nil
}

func (d *decoder) decodeInTurn(line []byte) (*spec.SidecarMessage, error) {
	d.waiting.Add(1)
	d.cores <- struct{}{}
	d.waiting.Add(-1)
	defer d.cores.release()
	if hasTooManyObjects(line) {
		return nil, errTooManyObjects
	}
	message := d.spare.Get().(*spec.SidecarMessage)
	return message, decode(line, message)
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
