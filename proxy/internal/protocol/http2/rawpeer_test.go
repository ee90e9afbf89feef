package http2

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// rawPeer is a client or a server that speaks raw frames, inside a synctest bubble.
//
// Frames are written as text: "HEADERS 1 :status=200 !secret=x END", where ! marks a never-indexed field.
type rawPeer struct {
	t    *testing.T
	conn net.Conn
	// address is where a server was dialled.
	address netip.AddrPort
	*h2.Framer
	encoded bytes.Buffer
	encoder *hpack.Encoder

	mu     sync.Mutex
	frames []string
	// credit is the WINDOW_UPDATEs received less the DATA sent, by stream.
	credit   map[uint32]int
	received map[uint32]int
	settings map[h2.SettingID]uint32
}

func newRawPeer(t *testing.T, conn net.Conn) *rawPeer {
	w := &rawPeer{
		t: t, conn: conn, Framer: h2.NewFramer(conn, conn),
		credit: map[uint32]int{}, received: map[uint32]int{},
		settings: map[h2.SettingID]uint32{h2.SettingInitialWindowSize: defaultWindow},
	}
	w.encoder = hpack.NewEncoder(&w.encoded)
	w.ReadMetaHeaders = hpack.NewDecoder(headerTableSize, nil)
	w.SetMaxReadFrameSize(maxFrameSize)
	return w
}

func (w *rawPeer) record() {
	for {
		frame, err := w.ReadFrame()
		w.mu.Lock()
		if err != nil {
			w.frames = append(w.frames, "CLOSED")
			w.mu.Unlock()
			return
		}
		if text := w.describe(frame); text != "" {
			w.frames = append(w.frames, text)
		}
		w.mu.Unlock()
	}
}

func (w *rawPeer) recordAsServer() {
	_, _ = io.CopyN(io.Discard, w.conn, int64(len(h2.ClientPreface)))
	w.record()
}

func (w *rawPeer) describe(frame h2.Frame) string {
	id, end := frame.Header().StreamID, ""
	if frame.Header().Flags.Has(h2.FlagDataEndStream) {
		end = " END"
	}
	switch f := frame.(type) {
	case *h2.MetaHeadersFrame:
		words := []string{fmt.Sprint("HEADERS ", id)}
		for _, field := range f.Fields {
			words = append(words, map[bool]string{true: "!"}[field.Sensitive]+field.Name+"="+field.Value)
		}
		return strings.Join(words, " ") + end
	case *h2.DataFrame:
		w.received[id] += len(f.Data())
		if bytes.HasPrefix(f.Data(), []byte{0}) {
			return "" // Filler is only counted.
		}
		return fmt.Sprintf("DATA %d %s%s", id, f.Data(), end)
	case *h2.RSTStreamFrame:
		return fmt.Sprint("RST ", id, " ", f.ErrCode)
	case *h2.GoAwayFrame:
		return strings.TrimSpace(fmt.Sprintf("GOAWAY %d %v %s", f.LastStreamID, f.ErrCode, f.DebugData()))
	case *h2.PingFrame:
		return map[bool]string{false: "PING ", true: "PONG "}[f.IsAck()] + string(f.Data[:])
	case *h2.WindowUpdateFrame:
		w.credit[id] += int(f.Increment)
	case *h2.SettingsFrame:
		for i := range f.NumSettings() {
			w.settings[f.Setting(i).ID] = f.Setting(i).Val
		}
	}
	return ""
}

// take returns the frames that have come, once nothing more can happen without time passing.
func (w *rawPeer) take() []string {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	frames := w.frames
	w.frames = nil
	return frames
}

func (w *rawPeer) expect(want ...string) {
	w.t.Helper()
	if got := w.take(); !slices.Equal(got, want) {
		w.t.Fatalf("frames:\n got %.400q\nwant %.400q", got, want)
	}
}

func (w *rawPeer) setting(id h2.SettingID) uint32 {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.settings[id]
}

func (w *rawPeer) bytesReceived(id uint32) int {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.received[id]
}

// must checks a write, and lets the relay act on it.
func (w *rawPeer) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
	synctest.Wait()
}

func (w *rawPeer) encode(fields string) []byte {
	w.encoded.Reset()
	for field := range strings.SplitSeq(fields, " ") {
		field, sensitive := strings.CutPrefix(field, "!")
		name, value, _ := strings.Cut(field, "=")
		_ = w.encoder.WriteField(hpack.HeaderField{Name: name, Value: value, Sensitive: sensitive})
	}
	return w.encoded.Bytes()
}

func (w *rawPeer) writeHeaders(id uint32, text string) error {
	fields, end := strings.CutSuffix(text, " END")
	parts := slices.Collect(slices.Chunk(w.encode(fields), maxFrameSize))
	err := w.WriteHeaders(h2.HeadersFrameParam{StreamID: id, BlockFragment: parts[0], EndStream: end, EndHeaders: len(parts) == 1})
	for i := 1; i < len(parts) && err == nil; i++ {
		err = w.WriteContinuation(id, i == len(parts)-1, parts[i])
	}
	return err
}

func (w *rawPeer) headers(id uint32, text string) {
	w.t.Helper()
	w.must(w.writeHeaders(id, text))
}

func (w *rawPeer) data(id uint32, text string) {
	w.t.Helper()
	data, end := strings.CutSuffix(text, " END")
	w.must(w.WriteData(id, end, []byte(data)))
}

func (w *rawPeer) ping(ack bool, data string) {
	w.t.Helper()
	w.must(w.WritePing(ack, [8]byte([]byte(data))))
}

// fill sends filler until flow control stops it, and returns how much.
func (w *rawPeer) fill(id uint32) int {
	w.t.Helper()
	return w.fillUpTo(id, maxWindow)
}

// fillUpTo is fill that sends no more than most.
func (w *rawPeer) fillUpTo(id uint32, most int) (sent int) {
	w.t.Helper()
	for {
		initial := int(w.setting(h2.SettingInitialWindowSize))
		w.mu.Lock()
		n := max(0, min(most-sent, maxFrameSize, initial+w.credit[id], defaultWindow+w.credit[0]))
		w.credit[id] -= n
		w.credit[0] -= n
		w.mu.Unlock()
		if n == 0 {
			return sent
		}
		w.must(w.WriteData(id, false, make([]byte, n)))
		sent += n
	}
}

// sendFiller sends exactly size bytes, whatever the stream's window.
func (w *rawPeer) sendFiller(id uint32, size int) {
	w.t.Helper()
	for part := range slices.Chunk(make([]byte, size), maxFrameSize) {
		w.mu.Lock()
		w.credit[id] -= len(part)
		w.credit[0] -= len(part)
		w.mu.Unlock()
		w.must(w.WriteData(id, false, part))
	}
}
