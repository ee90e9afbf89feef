// Package admin serves the sidecar's health, its metrics and its Hystrix stream. Every route is read-only.
package admin

import (
	"fmt"
	"net/http"
	"time"

	"github.com/fusebox-operator/fusebox/internal/hystrix"
	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/targets"
)

// Config is what the admin port reports on.
type Config struct {
	Table   *targets.Table
	Release string
	// HasFeed is set where the rules come from an operator.
	HasFeed  bool
	Draining func() bool
}

// NewServer returns the admin port's server. No breaker affects health or readiness; the sidecar is ready
// from when its captured ports have rules until it drains.
func NewServer(config Config) *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if config.Draining() {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		if !config.Table.Ready() {
			http.Error(w, "waiting for the first rules for --inbound-ports: check that the Fusebox operator is running",
				http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		writeMetrics(w, &config)
	})
	mux.Handle("GET /hystrix.stream", hystrix.Handler(func(*http.Request) hystrix.Source { return (&window{table: config.Table}).events }))
	return &http.Server{
		Handler:        mux,
		ReadTimeout:    5 * time.Second,
		WriteTimeout:   10 * time.Second,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 16 << 10,
	}
}
