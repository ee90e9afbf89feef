package http1

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/transport/connpair"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// exchange is one request and its answer. A connection has one, and zeroes it for each request.
type exchange struct {
	link *connpair.Pair
	// policy is the one enforced on the request. With none, nothing is refused.
	policy string
	// proxied is set if the client speaks to a forward proxy.
	proxied bool

	request head
	upload  body
	// requestVetted is the bytes that have been checked and not yet cleared: the head, and the body that came with it.
	requestVetted int
	hasBody       bool
	// copied is the request's head, from when a filter reads it or sends it until the handler returns.
	// retained is the body, and is in use only while retaining.
	copied    *requestCopy
	retained  protocol.Copy
	retaining bool

	sent, touched, uploadBegun, continued, committed bool
	attempt

	// lastCall is set when the response told the client that the connection ends with it.
	lastCall bool
	// leaveReported is set once the client's FIN has been reported. Its response is still relayed,
	// unless it left while it was waiting its turn: then it is dropped.
	leaveReported, dropped bool
	// local is the answer that Reply gave, if replied is set.
	local   protocol.Answer
	replied bool
}

// attempt is the part of an exchange that each Send begins again.
type attempt struct {
	response       head
	download       body
	responseVetted int

	outlive, heard, answered, collected bool
	// headTaken is set once Relay has taken the response's head out of the buffer.
	headTaken bool
	// fault, once set, is the answer to every Await and Relay.
	fault error

	timeout, waited, clockedAt time.Duration
	clockRunning               bool
}

// maySplice reports whether what cannot be followed may pass unread. A proxy's client would then have
// its requests for one server sent to another.
func (x *exchange) maySplice() bool { return x.policy == "" && !x.proxied }

func (x *exchange) Info() protocol.Info {
	return protocol.Info{Kind: protocol.HTTP, Destination: x.link.Destination()}
}

func (x *exchange) Hold(release func()) { release() }

// Reply only notes the answer, which the relay writes once the handler has returned.
func (x *exchange) Reply(answer protocol.Answer) {
	if !x.committed && !x.replied {
		x.local, x.replied = answer, true
	}
}

func (x *exchange) Wait(ready <-chan struct{}, limit time.Duration) error {
	pipelined := x.upload.done() && !isBlank(x.link.Client.Held()[x.requestVetted:])
	if !x.sent && !x.link.Reused() {
		// A server with a worker for each connection would keep one waiting on what was dialled ahead.
		x.link.DropUpstream()
	}
	err := x.link.Wait(ready, limit, !pipelined)
	x.dropped = x.dropped || err == protocol.ErrCallerLeft //nolint:errorlint // Never wrapped.
	if !x.sent {
		x.link.DropStale()
	}
	return err
}

func (x *exchange) Await(limit time.Duration, watcher protocol.UploadWatcher) (protocol.Outcome, error) {
	status, err := x.awaitHead(limit, watcher)
	return protocol.Outcome{Status: status, Waited: x.waited}, err
}

func (x *exchange) awaitHead(limit time.Duration, watcher protocol.UploadWatcher) (protocol.Status, error) {
	l := x.link
	for !x.answered && x.fault == nil {
		now := x.tick()
		connected, err := l.Connected()
		if err != nil {
			x.fault = err
			break
		}
		changed := x.pumpUpload()
		changed = x.readResponseHead() || changed
		if x.answered || x.fault != nil {
			break
		}
		changed = l.FlushDown() || changed
		x.clockRunning = !connected || x.uploadWaitsOnUpstream()
		if watcher != nil {
			watcher.Uploading(!x.clockRunning)
		}
		switch {
		case x.callerLeft(): // First, since the upstream may close because the client's FIN was passed on.
			return protocol.Status{}, protocol.ErrCallerLeft
		case l.Upstream.Ended() && l.Reused() && !x.heard:
			x.fault = protocol.ErrNotTaken
		case l.Upstream.Ended():
			x.fault = protocol.ErrCut
		case x.waited >= limit:
			return protocol.Status{}, protocol.ErrPending
		case x.clockRunning:
			l.PauseUntil(changed && x.mayHaveMore(), now, uptime.After(now, limit-x.waited))
		default:
			l.Pause(changed)
		}
	}
	if !x.answered {
		return protocol.Status{}, x.fault
	}
	return protocol.Status{HTTP: x.response.status}, x.fault
}

// mayHaveMore spares the common request, sent whole in one turn, a second turn that would find nothing.
func (x *exchange) mayHaveMore() bool { return x.heard || !x.upload.done() || x.link.Client.Unsent() }

// callerLeft reports a FIN once, and a failure every time unless the attempt is to outlive it.
func (x *exchange) callerLeft() bool {
	client := &x.link.Client
	if !client.Failed() && !x.clientFinished() {
		return false
	}
	news := !x.leaveReported
	x.leaveReported = true
	return news || client.Failed() && !x.outlive
}

// clientFinished reports a FIN, unless it is behind pipelined requests and so is theirs.
func (x *exchange) clientFinished() bool {
	return x.link.Client.Ended() && len(x.link.Client.Held()) == 0
}

func (x *exchange) setOutlive(outlive bool) {
	x.outlive = outlive
	x.link.HoldFIN(outlive)
}

// release gives back what only the handler needed.
func (x *exchange) release() {
	x.setOutlive(false)
	x.retaining = false
	x.retained.Release()
	if x.copied != nil {
		x.copied.release()
		x.copied = nil
	}
}

// tick adds the time since the last turn to waited, if it was spent on the upstream.
func (x *exchange) tick() (now time.Duration) {
	now = uptime.Now()
	if x.clockRunning {
		x.waited += now - x.clockedAt
	}
	x.clockedAt = now
	return now
}
