package cluster

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestNoFaultTurnsTheBypassOff(t *testing.T) {
	const endless = `, so the bypass has no end: write a time such as 2027-01-01T00:00:00Z)`
	type data = map[string]string
	for _, c := range []struct {
		data data
		want string
	}{
		{nil, ""},
		{data{"reason": "bad\x1b[2J\n rollout\n"}, ": bad [2J rollout"},
		{data{"reason": strings.Repeat("é", 999)}, ": " + strings.Repeat("é", 256)},
		{data{"until": "2030-01-01T02:00:00+02:00\n"}, " (until 2030-01-01T00:00:00Z)"},
		{data{"until": "2030-01-02T00:00:00+24:00"}, " (until 2030-01-01T00:00:00Z)"},
		{data{"until": "30m"}, ` (until is "30m"` + endless},
		{data{"until": ""}, ""},
		{data{"until": "2030-02-30T00:00:00Z"}, ` (until is "2030-02-30T00:00:00Z"` + endless},
		{data{"until": "0001-01-01T00:00:00Z"}, ` (until is "0001-01-01T00:00:00Z"` + endless},
		{data{"until": "9999-12-31T23:00:00-05:00"}, ` (until is "9999-12-31T23:00:00-05:00"` + endless},
		{data{"Until": "2020-01-01T00:00:00Z"}, ` (key "Until" is ignored: use only until and reason)`},
	} {
		got := BypassOf(&corev1.ConfigMap{Data: c.data})
		if _, err := json.Marshal(got.Override); err != nil || !got.Override.InForce(time.Unix(1.8e9, 0)) || got.String() != "cluster-wide bypass"+c.want {
			t.Errorf("%q: got %q and %v", c.data, got, err)
		}
	}
}

func TestAFinalizerDoesNotKeepTheBypassOn(t *testing.T) {
	if got := BypassOf(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}}); got != (Bypass{}) {
		t.Errorf("got %q", got)
	}
}
