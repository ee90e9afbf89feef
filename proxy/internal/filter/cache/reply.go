package cache

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

var hitMark = protocol.NewField("Fusebox-Cache", "hit")

// reply is a response in the Store. However many entries hold it, it is kept and counted once.
type reply struct {
	// hit is plain with hitMark. They have one body.
	plain, hit *protocol.Response
	received   time.Duration
	holders    int
}

// replyCost covers a reply, its two responses and their slots in a table. fieldCost covers a header in both.
const replyCost, fieldCost = 384, 128

func (r *reply) size() int64 {
	size := replyCost + fieldCost + cap(r.plain.Body)
	for _, f := range r.plain.Fields {
		size += fieldCost + len(f.Name) + len(f.Value)
	}
	return int64(size)
}

// replyFor returns nil for a hit whose reply has since been dropped, because its age is no longer known.
func (s *shard) replyFor(response *protocol.Response, now time.Duration) *reply {
	if known := s.replies.get(response); known != nil || isHit(response) {
		return known
	}
	return &reply{plain: response, hit: response.With(hitMark), received: now}
}

// isHit compares addresses, since an upstream may send a header that reads the same.
func isHit(response *protocol.Response) bool {
	if len(response.Fields) == 0 {
		return false
	}
	last := response.Fields[len(response.Fields)-1].Value
	return len(last) > 0 && &last[0] == &hitMark.Value[0]
}

func (s *shard) hold(r *reply) {
	if r.holders++; r.holders == 1 {
		s.replies.set(r.plain, r)
		s.replies.set(r.hit, r)
		s.bytes.Add(r.size())
	}
}

func (s *shard) release(r *reply) {
	if r.holders--; r.holders == 0 {
		s.replies.delete(r.plain)
		s.replies.delete(r.hit)
		s.bytes.Add(-r.size())
	}
}
