// Package hystrix writes the event stream that Netflix's Hystrix dashboard and Turbine read, for one sidecar or for
// the sum of many. The sidecar links it, so it imports nothing but proxy/spec.
package hystrix

import (
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// Interval is how often every event is sent again.
	Interval = 500 * time.Millisecond
	// MaxReaders bounds the readers of one stream. Further ones get 503.
	MaxReaders = 5
	// writeTimeout is how long a reader may take over one event before it is cut off.
	writeTimeout = 10 * time.Second
)

// Event is a Circuit or a Bulkhead.
type Event interface {
	encode(to *json.Encoder, now time.Time) error
}

// Source gives one reader's events as they stand, circuits first. It is ranged over once each Interval, and must
// hold no lock while it yields, which waits for the reader.
type Source = iter.Seq[Event]

// Handler serves a stream. open is called once for each reader that is let in.
func Handler(open func(*http.Request) Source) http.Handler {
	var readers atomic.Int32
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if readers.Add(1) > MaxReaders {
			readers.Add(-1)
			http.Error(w, fmt.Sprintf("this stream has its %d readers: close one, or try again later", MaxReaders), http.StatusServiceUnavailable)
			return
		}
		defer readers.Add(-1)
		w.Header().Set("Content-Type", "text/event-stream;charset=UTF-8")
		w.Header().Set("Cache-Control", "no-cache, no-store, max-age=0, must-revalidate")
		w.Header().Set("Pragma", "no-cache")
		if r.Method == http.MethodHead {
			return
		}
		source, ticker := open(r), time.NewTicker(Interval)
		defer ticker.Stop()
		for writeRound(w, source) == nil {
			select {
			case <-r.Context().Done():
				return
			case <-ticker.C:
			}
		}
	})
}

func writeRound(w http.ResponseWriter, source Source) error {
	control, encoder := http.NewResponseController(w), json.NewEncoder(w)
	// Each line moves the deadline on, since the server's own is for a whole response.
	begin := func(text string) error {
		if err := control.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
			return err
		}
		_, err := io.WriteString(w, text)
		return err
	}
	for event := range source {
		if err := begin("data: "); err != nil {
			return err
		}
		// Turbine discards an event that is 2.5 s old, so each has its own time.
		if err := event.encode(encoder, time.Now()); err != nil {
			return err
		}
		_, _ = io.WriteString(w, "\n") // The next write fails too.
	}
	if err := begin("ping: \n\n"); err != nil {
		return err
	}
	return control.Flush()
}
