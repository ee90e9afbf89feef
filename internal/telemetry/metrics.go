// Package telemetry is how the operator's other packages report on themselves: it declares their Prometheus metrics,
// in controller-runtime's registry, and records their Kubernetes Events. The sidecar's own is proxy/internal/telemetry.
package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

const prefix = "fusebox_operator_"

// Counter registers a counter with one label. Each of values starts at 0, or increase() would miss its first count.
func Counter[Value ~string](name, help, label string, values ...Value) *prometheus.CounterVec {
	counter := promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, []string{label})
	for _, value := range values {
		counter.WithLabelValues(string(value))
	}
	return counter
}

// Gauge registers a gauge with no label.
func Gauge(name, help string) prometheus.Gauge {
	return promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{Name: prefix + name, Help: help})
}

// Seconds registers a histogram of durations from 5 ms to 10 s.
func Seconds(name, help string) prometheus.Histogram {
	return promauto.With(metrics.Registry).NewHistogram(prometheus.HistogramOpts{Name: prefix + name, Help: help})
}
