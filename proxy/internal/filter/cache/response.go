package cache

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

var hitHeader = protocol.NewField("Fusebox-Cache", "hit")

// storedResponse is a response in the Store. However many entries refer to it, it is kept and counted once.
type storedResponse struct {
	// hit is plain with hitHeader. They have one body.
	plain, hit *protocol.Response
	received   time.Duration
	refs       int
}

// responseCost covers a storedResponse, its two responses and their map slots. fieldCost covers a header in both.
const responseCost, fieldCost = 384, 128

func (r *storedResponse) size() int64 {
	size := responseCost + fieldCost + cap(r.plain.Body)
	for _, f := range r.plain.Fields {
		size += fieldCost + len(f.Name) + len(f.Value)
	}
	return int64(size)
}

// storedFor returns nil for a cache hit that has since been dropped, because its age is no longer known.
func (s *shard) storedFor(response *protocol.Response, now time.Duration) *storedResponse {
	if known := s.responses.get(response); known != nil || isHit(response) {
		return known
	}
	return &storedResponse{plain: response, hit: response.With(hitHeader), received: now}
}

// isHit compares addresses, since an upstream may send a header that reads the same.
func isHit(response *protocol.Response) bool {
	if len(response.Fields) == 0 {
		return false
	}
	last := response.Fields[len(response.Fields)-1].Value
	return len(last) > 0 && &last[0] == &hitHeader.Value[0]
}

func (s *shard) retain(r *storedResponse) {
	if r.refs++; r.refs == 1 {
		s.responses.set(r.plain, r)
		s.responses.set(r.hit, r)
		s.count(r.size())
	}
}

func (s *shard) release(r *storedResponse) {
	if r.refs--; r.refs == 0 {
		s.responses.delete(r.plain)
		s.responses.delete(r.hit)
		s.count(-r.size())
	}
}
