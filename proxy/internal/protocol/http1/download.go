package http1

import (
	"net/http"
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// readResponseHead clears interim responses as they come, and stops at the final one.
func (x *exchange) readResponseHead() (changed bool) {
	upstream := &x.link.Upstream
	changed = upstream.Fill()
	for len(upstream.Held()) > 0 && !x.answered {
		x.heard = true
		err := x.response.read(upstream.Held())
		switch {
		case err == nil && !x.response.complete:
			if !upstream.FillHead() {
				return changed
			}
			changed = true
			continue
		case err == nil && x.response.interim():
			x.continued = x.continued || x.response.status == http.StatusContinue
			upstream.Forward(x.response.size)
			x.response = head{isResponse: true}
			continue
		case err == nil:
			err = x.vetResponse(upstream.Held())
		}
		if err != nil {
			x.fault = protocol.ErrBrokenResponse
			return changed
		}
		x.answered = true
	}
	return changed
}

func (x *exchange) vetResponse(held []byte) (err error) {
	if x.download, err = responseBody(&x.request, &x.response); err != nil {
		return err
	}
	n, err := x.download.scan(held[x.response.size:], nil)
	x.responseVetted = x.response.size + n
	return err
}

// startCopy goes back to the start of the body, so that the part which came with the head is copied too.
func (x *exchange) startCopy(into *protocol.Copy) {
	x.download, _ = responseBody(&x.request, &x.response) // It has been vetted.
	x.responseVetted = x.response.size
	if x.response.otherCoding || x.download.left > int64(into.Max) {
		into.Release()
	}
}

func (x *exchange) Relay(delivery protocol.Delivery) (protocol.Outcome, error) {
	x.headTaken = true
	switch {
	case delivery.CopyOnly:
		return protocol.Outcome{}, x.collect(delivery.Copy, delivery.Limit)
	case delivery.Copy != nil:
		x.startCopy(delivery.Copy)
	default:
		x.setOutlive(false) // With no copy, nobody else can use the response.
	}
	if !x.committed {
		x.commit(delivery.ExtraHeaders)
	}
	status, err := x.relayBody(delivery.Copy)
	return protocol.Outcome{Status: status, Waited: x.waited}, err
}

func (x *exchange) commit(extra []protocol.Field) {
	x.committed, x.waited, x.clockRunning = true, 0, false
	if x.link.Draining() && x.download.framing != tunnel && x.upload.done() {
		// Told nothing, a busy client would send its next request just as the connection closed.
		extra, x.lastCall = slices.Concat(extra, []protocol.Field{protocol.NewField("Connection", "close")}), true
	}
	if len(extra) > 0 {
		fields := x.response.size - len("\r\n")
		x.link.Upstream.Forward(fields)
		x.link.WriteToClient(appendFields(nil, extra))
		x.responseVetted -= fields
	}
	x.link.Upstream.Forward(x.responseVetted)
}

func (x *exchange) relayBody(into *protocol.Copy) (protocol.Status, error) {
	l := x.link
	for giveUpAt := uptime.Never; x.fault == nil && !x.download.done(); {
		now := x.tick()
		changed := x.pumpUpload()
		changed = x.pumpDownload(into) || changed
		if x.fault != nil || x.download.done() {
			break
		}
		changed = l.FlushDown() || changed
		x.clockRunning = x.download.framing == byLength && x.upload.done() && !l.Upstream.Unsent()
		left := x.callerLeft()
		if x.outlive && x.leaveReported {
			_, whole := into.Bytes()
			giveUpAt = min(giveUpAt, now+protocol.OutliveBodyFor)
			left = !whole || now >= giveUpAt
		}
		if left {
			return protocol.Status{}, protocol.ErrCallerLeft
		}
		l.PauseUntil(changed, now, giveUpAt)
	}
	return protocol.Status{HTTP: x.response.status}, x.fault
}

func (x *exchange) collect(into *protocol.Copy, limit time.Duration) error {
	l := x.link
	x.setOutlive(true)
	x.startCopy(into)
	l.WriteToClient(nil) // Any interim response, which Discard would cut.
	l.Upstream.Forward(x.responseVetted)
	for deadline := uptime.After(uptime.Now(), limit); ; {
		changed := x.pumpDownload(into)
		l.Upstream.Discard()
		_, whole := into.Bytes()
		now := uptime.Now()
		switch {
		case x.fault != nil:
			return x.fault
		case !whole:
			return protocol.ErrTooLarge
		case x.download.done():
			x.collected = x.download.framing != byClose && x.response.persistent()
			return nil
		case now >= deadline:
			return protocol.ErrPending
		}
		l.PauseUntil(changed, now, deadline)
	}
}

func (x *exchange) pumpDownload(into *protocol.Copy) (changed bool) {
	upstream := &x.link.Upstream
	changed = upstream.Fill()
	n, err := x.download.scan(upstream.Held(), into)
	if upstream.Forward(n); n > 0 {
		x.waited = 0
	}
	switch {
	case err != nil:
		x.fault = protocol.ErrBrokenResponse
	case x.download.done() || !upstream.Ended():
	case x.download.framing == byClose && !upstream.ReadFailed():
		x.download.closed = true
	case x.outlive || x.leaveReported || !x.clientFinished(): // Otherwise the client's leaving came first.
		x.fault = protocol.ErrCut
	}
	return changed
}
