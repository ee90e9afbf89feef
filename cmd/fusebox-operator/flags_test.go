package main

import (
	"flag"
	"io"
	"strings"
	"testing"
)

func parse(line string) (*settings, error) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	s := declare(flags)
	if err := flags.Parse(strings.Fields("--proxy-image proxy --pod-ip fd00::7 " + line)); err != nil {
		return nil, err
	}
	return s, s.complete()
}

func TestAddresses(t *testing.T) {
	type addresses struct{ advertised, feed, webhook, health, metrics, traffic string }
	for line, want := range map[string]addresses{
		"": {advertised: "[fd00::7]:9444", feed: ":9444", webhook: ":9443", health: ":8081", metrics: ":8080", traffic: "127.0.0.1:8082"},
		"--feed-address [::1]:1 --webhook-address localhost:2 --health-address :3 --traffic-address [::1]:4 --metrics-address :5": {
			advertised: "[fd00::7]:1", feed: "[::1]:1", webhook: "localhost:2", health: ":3", metrics: ":5", traffic: "[::1]:4",
		},
	} {
		s, err := parse(line)
		if err != nil {
			t.Fatal(err)
		}
		webhook := address{s.WebhookHost, uint16(s.WebhookPort)}
		got := addresses{s.FeedAddress, s.feed.String(), webhook.String(), s.HealthAddress, s.MetricsAddress, s.TrafficAddress}
		if got != want {
			t.Errorf("%q gives %+v, want %+v", line, got, want)
		}
	}
}

func TestBadFlagsSayHowToFixThem(t *testing.T) {
	for line, advice := range map[string]string{
		"--proxy-image=":                "name the sidecar's image",
		"--pod-ip=":                     "status.podIP",
		"--service-host=":               "leave the flag out",
		"--memory-limit 512":            "in bytes",
		"--memory-limit -1":             "in bytes",
		"--feed-address 9444":           "host:port",
		"--health-address :0":           "from 1 to 65535",
		"--webhook-address :65536":      "from 1 to 65535",
		"--traffic-address :8082":       "not on loopback",
		"--traffic-address 192.0.2.1:1": "not on loopback",
	} {
		if _, err := parse(line); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("%q gives %v, want %q", line, err, advice)
		}
	}
}
