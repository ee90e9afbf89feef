package feed

import (
	"errors"
	"time"

	"github.com/fusebox-operator/fusebox/internal/telemetry"
)

var (
	refusals = telemetry.Counter("feed_refusals_total", "Connections that the feed refused or cut off.", "reason",
		busy, loading, otherVersion, badToken, unreviewed, podGone, superseded, pastLimit)
	tokenReviews = telemetry.Counter("token_reviews_total", "Sidecars' tokens that were put up for review.", "result", "accepted", "rejected", "error")
	reviewTimes  = telemetry.Seconds("token_review_seconds", "How long a token's review took, with its wait for a turn.")
	eased        = telemetry.Gauge("feed_eased", "1 while the leader is short of CPU, and asks sidecars to report less often.")
)

// countRefusal counts the end of a connection, if that was the feed's choice.
func countRefusal(err error) {
	if errors.Is(err, errNoTurn) { // It has had no handshake, so it cannot be told.
		err = errBusy
	}
	if why, refused := errors.AsType[refusal](err); refused {
		refusals.WithLabelValues(string(why.kind)).Inc()
	}
}

func showEased(behind bool) {
	if behind {
		eased.Set(1)
	} else {
		eased.Set(0)
	}
}

func countReview(began time.Time, err error) {
	result := "accepted"
	if why, _ := errors.AsType[refusal](err); why.kind == unreviewed {
		result = "error"
	} else if err != nil {
		result = "rejected"
	}
	tokenReviews.WithLabelValues(result).Inc()
	reviewTimes.Observe(time.Since(began).Seconds())
}
