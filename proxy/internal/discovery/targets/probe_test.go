package targets

import (
	"reflect"
	"testing"
)

func TestProbesAreReadAsTheKubeletSendsThem(t *testing.T) {
	got := Probes{}
	for _, text := range []string{"80/", "80/a?b=c d", "80/é", "80/100%", "80/a%2Fb#top", "tls:80", "81"} {
		if err := got.Add(text); err != nil {
			t.Fatal(text, err)
		}
	}
	if want := (Probes{80: {Targets: []string{"/", "/a?b=c d", "/%C3%A9", "/100%25", "/a%2Fb"}, TLS: true},
		81: {}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %+v", got[80], got[81])
	}
	for _, text := range []string{"", "0", "65536", "http", "/healthz", "tls:80/healthz", "-1"} {
		if err := got.Add(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}
