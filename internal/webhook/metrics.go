package webhook

import "github.com/fusebox-operator/fusebox/internal/telemetry"

var injections = telemetry.Counter("injections_total", "Pods that the webhook answered for.", "result", "injected", "skipped", "untouched")

func (m *mutation) count() {
	result := "untouched"
	if m.injects {
		result = "injected"
	} else if m.skips {
		result = "skipped"
	}
	injections.WithLabelValues(result).Inc()
}
