// Package telemetry declares the operator's metrics, in controller-runtime's registry.
package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

const prefix = "fusebox_operator_"

// Counter returns one with a single label. Each of values starts at 0, or increase() would miss its first count.
func Counter[Value ~string](name, help, label string, values ...Value) *prometheus.CounterVec {
	counter := promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, []string{label})
	for _, value := range values {
		counter.WithLabelValues(string(value))
	}
	return counter
}

// Gauge returns one with no label.
func Gauge(name, help string) prometheus.Gauge {
	return promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{Name: prefix + name, Help: help})
}

// Seconds returns a histogram of times from 5 ms to 10 s.
func Seconds(name, help string) prometheus.Histogram {
	return promauto.With(metrics.Registry).NewHistogram(prometheus.HistogramOpts{Name: prefix + name, Help: help})
}
