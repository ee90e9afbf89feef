package draft

import (
	"time"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
)

// Unlimited is the longest wait that a policy takes.
const Unlimited v1alpha1.Duration = "24h"

// Longer returns the longer of two durations, or the first if they are equal. One that is not set is 0.
func Longer(a, b v1alpha1.Duration) v1alpha1.Duration {
	first, _ := time.ParseDuration(string(a))
	if second, _ := time.ParseDuration(string(b)); second > first {
		return b
	}
	return a
}
