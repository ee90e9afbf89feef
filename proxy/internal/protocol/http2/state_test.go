package http2

import "testing"

// Every order of events is tried against a model that keeps each fact of RFC 9113, section 5.1, as a flag of its own.
func TestStreamStatesFollowTheRFC(t *testing.T) {
	type flags struct{ opened, sentEnd, receivedEnd, closed bool }
	var walk func(st stream, model flags, events []streamEvent)
	walk = func(st stream, model flags, events []streamEvent) {
		type answers struct{ active, closed, canSend, canReceive, receivedEnd bool }
		active := model.opened && !model.closed
		got := answers{st.isActive(), st.isClosed(), st.canSend(), st.canReceive(), st.receivedEnd()}
		want := answers{active, model.closed, active && !model.sentEnd, active && !model.receivedEnd, model.receivedEnd}
		if got != want {
			t.Fatalf("after events %v: got %+v, want %+v", events, got, want)
		}
		if len(events) > int(numStreamEvents) {
			return
		}
		for event := range numStreamEvents {
			nextStream, next := st, model
			nextStream.transition(event)
			next.opened = model.opened || event == eventOpen
			next.sentEnd = model.sentEnd || active && event == eventSendEnd
			next.receivedEnd = model.receivedEnd || active && event == eventReceiveEnd
			next.closed = model.closed || event == eventClose
			walk(nextStream, next, append(events, event))
		}
	}
	walk(stream{}, flags{}, nil)
}
