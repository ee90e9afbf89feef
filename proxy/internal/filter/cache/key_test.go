package cache

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// request takes headers as "Name:value".
func request(target string, headers ...string) *protocol.Request {
	return &protocol.Request{Method: []byte("GET"), Target: []byte(target), Authority: []byte("payments"), Fields: fields(headers...)}
}

func fields(headers ...string) (all []protocol.Field) {
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		all = append(all, protocol.NewField(name, value))
	}
	return all
}

var payments = netip.MustParseAddrPort("127.0.0.1:80")

func TestRequestsThatDifferHaveDifferentKeys(t *testing.T) {
	var k Keyer
	head, elsewhere, shifted := request("/"), request("/"), request("/")
	head.Method, elsewhere.Authority = []byte("HEAD"), []byte("orders")
	shifted.Authority, shifted.Method = []byte("paymentsG"), []byte("ET")
	seen := map[Key]int{k.Key(nil, netip.MustParseAddrPort("127.0.0.1:81"), request("/"), []byte("/")): -1}
	for i, r := range []*protocol.Request{
		request("/"), head, elsewhere, shifted, request("/?"), request("//"), request("/a"), request("/%61"),
		request("/", "a:"), request("/", "a:bc"), request("/", "ab:c"), request("/", "a:Bc"), request("/", "a:b", "c:"),
		request("/", "a:1", "a:2"), request("/", "a:2", "a:1"), request("/", "a:1\x01a\x012"), request("/", "baggage:user=1"),
	} {
		key := k.Key(nil, payments, r, r.Target)
		if other, taken := seen[key]; taken {
			t.Errorf("requests %d and %d have one key", other, i)
		}
		seen[key] = i
	}
}

func TestSpellingOrderAndIgnoredHeadersLeaveTheKeyAlone(t *testing.T) {
	k := Keyer{ignored: []string{"User-Agent"}}
	a := request("/", "Accept:a", "cookie:1", "Cookie:2")
	b := request("/", "Cookie:1", "user-agent:x", "Traceparent:y", "COOKIE:2", "accept:a")
	if k.Key(nil, payments, a, a.Target) != k.Key(nil, payments, b, b.Target) {
		t.Error("the keys differ")
	}
}

func TestVariants(t *testing.T) {
	k := Keyer{ignored: []string{"Accept-Encoding", "X-A"}}
	for _, c := range []struct {
		response, other string
		suits           bool
	}{
		{"Etag:1", "x-a:1", true},
		{"Vary:Origin", "x-a:1", true},
		{"Vary:x-a", "accept-encoding:br", true},
		{"Vary:origin, x-a", "x-a:1", false},
		{"Vary:x-a", "x-a:", false},
		{"Vary:X-Request-Id", "x-request-id:1", false},
		{"Content-Encoding:gzip", "accept-encoding:br", false},
	} {
		response := &protocol.Response{Fields: fields(c.response)}
		if suits := k.Variant(request("/"), response) == k.Variant(request("/", c.other), response); suits != c.suits {
			t.Errorf("%+v: got %v", c, suits)
		}
	}
}

func TestARequestLimitsTheAgeOfItsAnswer(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"Accept:no-cache":                             protocol.Forever,
		"Cache-Control:no-transform":                  protocol.Forever,
		"Cache-Control:max-age=9, No-Cache":           0,
		"Pragma:no-cache":                             0,
		"Cache-Control:max-age=-1":                    0,
		`Cache-Control:no-transform, Max-Age="90"`:    90 * time.Second,
		"Cache-Control:max-age=999999999999999999999": 365 * 24 * time.Hour,
	} {
		if got := oldestAccepted(request("/", header)); got != want {
			t.Errorf("%s: got %v, want %v", header, got, want)
		}
	}
}
