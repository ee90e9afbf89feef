package spec

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
)

func TestStatsSurviveTheWire(t *testing.T) {
	for _, want := range []Stats{{}, {InFlight: 1}, {Outcomes: ByOutcome{0, math.MaxUint64, OutcomeDenied: 1}, Latency: Histogram{3, Counts{1, 0, 2}, 400}}} {
		var got Stats
		line, _ := json.Marshal(want)
		if err := json.Unmarshal(line, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", line, got, err)
		}
	}
}

func TestCountsThatAreTooManyOrNoNumbers(t *testing.T) {
	var stats Stats
	many := strings.Repeat("1 ", 1000)
	err := json.Unmarshal([]byte(`{"ended":"`+many+`","latency":{"counts":"`+many+`"}}`), &stats)
	if err != nil || stats.Outcomes[NumOutcomes-1] != 1 || len(stats.Latency.Counts) != LatencyBuckets {
		t.Errorf("got %+v, %v", stats, err)
	}
	for _, bad := range []string{`"-1"`, `"1  2"`, `"1.5"`, `"18446744073709551616"`, `[1]`} {
		if json.Unmarshal([]byte(`{"ended":`+bad+`}`), &stats) == nil {
			t.Errorf("%s was read as %v", bad, stats.Outcomes)
		}
	}
}
