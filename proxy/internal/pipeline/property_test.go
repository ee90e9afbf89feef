package pipeline_test

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter/breaker"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/cache"
	"github.com/fusebox-operator/fusebox/proxy/internal/pipeline"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol/protocoltest"
	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

// Between them these have every rule, and every kind of limit and circuit.
var soundLayers = [][]string{
	{spectest.EveryRule},
	{spectest.EveryRule, `"rateLimits": [{"name": "keyed", "count": 5, "per": "1s", "burst": 5, "key": {"from": "Query", "name": "id"},
		"exceptions": [{"key": "7", "count": 1}], "warmUp": {"period": "1s", "coldFactor": 3}}, {"name": "paced", "count": 5, "per": "1s", "maxWait": "1s"}]`},
	{spectest.ServerRules, `"overload": {"maxConcurrent": 3, "maxPerSecond": 50, "maxMeanLatency": "5ms"}, "access": {"deny": true},
		"breaker": {"shared": true, "minimumCalls": 2}, "bulkhead": {"maxConcurrent": 2, "maxQueued": 2, "maxWait": "1s", "adaptive": {"minConcurrent": 1}}`},
	{spectest.OneLimit, `"breaker": {"window": "0s", "windowCalls": 4, "minimumCalls": 2}, "rateLimits": [{"whileBusy": "w"},
		{"name": "global", "count": 90, "per": "1s", "burst": 90, "shared": true}, {"name": "permits", "count": 9, "concurrent": true}]`},
}

var (
	awkwardNumbers = []int64{math.MinInt64, -1e9, -1, 0, 1, 2, 101, 204, 1e6, 1e9, int64(spec.MaxDuration), math.MaxInt64}
	awkwardTexts   = []string{
		"", "default", "w", "id", "/", "/{", "a b\r\nC: d", "{{path}}", "{{param.x}}", "/{{keys}}", "text/html",
		"TCP", "Open", "Closed", "Bypass", "Caller", "ClientIP", "Path", "Header", "Cookie", "breaker", "rateLimits",
	}
)

// settable appends v and everything within it that an edit of the JSON could change.
func settable(values []reflect.Value, v reflect.Value) []reflect.Value {
	if !v.CanSet() {
		return values
	}
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			values = settable(values, field)
		}
		return values
	case reflect.Slice:
		for i := range v.Len() {
			values = settable(values, v.Index(i))
		}
	case reflect.Pointer:
		values = settable(values, v.Elem())
	}
	return append(values, v)
}

// damage gives one field of the policy an awkward value. It knows no rule, so it covers a new one too.
func damage(random *rand.Rand, policy *spec.Policy) {
	values := settable(nil, reflect.ValueOf(policy).Elem())
	switch v := values[random.IntN(len(values))]; {
	case v.CanInt():
		v.SetInt(awkwardNumbers[random.IntN(len(awkwardNumbers))])
	case v.Kind() == reflect.String:
		v.SetString(awkwardTexts[random.IntN(len(awkwardTexts))])
	case v.Kind() == reflect.Bool:
		v.SetBool(!v.Bool())
	case v.Kind() == reflect.Pointer && v.IsNil():
		v.Set(reflect.New(v.Type().Elem()))
	case v.Kind() == reflect.Slice && random.IntN(2) == 0:
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
	default:
		v.SetZero()
	}
}

// damaged returns a policy that has had several edits, each of which Validate let pass.
func damaged(t *testing.T, random *rand.Rand) *spec.Policy {
	policy := spectest.Layered(t, soundLayers[random.IntN(len(soundLayers))]...)
	Must(t, policy.Validate())
	for range 1 + random.IntN(30) {
		text, err := json.Marshal(policy)
		Must(t, err)
		var edited spec.Policy
		Must(t, json.Unmarshal(text, &edited))
		damage(random, &edited)
		if edited.Validate() == nil {
			policy = &edited
		}
	}
	return policy
}

func randomExchange(random *rand.Rand) *protocoltest.Exchange {
	pick := func(texts ...string) []byte { return []byte(texts[random.IntN(len(texts))]) }
	step := protocoltest.Responds([]int{200, 200, 503}[random.IntN(3)], time.Duration(random.IntN(3))*600*time.Millisecond)
	step.Body = []byte(`[{"id": "1"}]`)
	x := &protocoltest.Exchange{Destination: clusterIP, Script: []protocoltest.Step{step}}
	if random.IntN(6) == 0 {
		x.Kind, x.Script = protocol.Connection, nil
		return x
	}
	x.Head = protocol.Request{Method: pick("GET", "GET", "POST"), Target: pick("/users/1?id=1", "/users/2?id=%0d%0a", "/w", "/a/b")}
	return x
}

var clusterIP = netip.MustParseAddrPort("10.0.0.1:80")

// Time is synctest's, so a wait of a day costs nothing, and a call that could never end fails as a deadlock.
func TestWhateverPassesValidateServesCalls(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 0))
		first, second := damaged(t, random), damaged(t, random)
		synctest.Test(t, func(t *testing.T) { serveUnder(t, random, first, second) })
		if t.Failed() {
			text, _ := json.Marshal([]*spec.Policy{first, second})
			t.Fatalf("seed %d: %s", seed, text)
		}
	}
}

// serveUnder serves rounds of concurrent calls under each policy in turn, as if it were an edit of the one before.
func serveUnder(t *testing.T, random *rand.Rand, policies ...*spec.Policy) {
	time.Sleep(time.Hour - uptime.Now()) // A bubble's clock starts before the process did.
	var panics bytes.Buffer
	common := pipeline.Common{Store: cache.NewStore(), Log: slog.New(slog.NewTextHandler(&panics, &slog.HandlerOptions{Level: slog.LevelError}))}
	breakers := breaker.NewPolicyBreakers("shop/payments", func(breaker.Change) {})
	service := pipeline.NewServiceState("shop/payments", "shop/payments", breakers)
	var effective *pipeline.EffectivePolicy
	var target *pipeline.Target
	for _, policy := range policies {
		effective = pipeline.NewEffectivePolicy(policy, time.Now(), effective, common)
		service.Use(effective)
		service.SetEndpoints(map[netip.AddrPort][]netip.AddrPort{
			clusterIP: {netip.MustParseAddrPort("10.1.0.1:80"), netip.MustParseAddrPort("10.1.0.2:80")},
		})
		if target == nil {
			target = pipeline.NewTarget(spec.CircuitID{Service: "shop/payments"}, effective, breakers, service)
		}
		target.Use(effective)
		for range 5 {
			var calls sync.WaitGroup
			for range 6 {
				x := randomExchange(random)
				calls.Go(func() {
					target.Handler().Serve(x)
					x.Close()
					expectWellFormed(t, x)
				})
			}
			calls.Wait()
			target.AddTo(pipeline.Sums{})
			breakers.Windows()
			service.Limits().Demands()
			time.Sleep(3 * time.Second)
		}
	}
	target.Retire()
	service.Close()
	effective.Close()
	if panics.Len() > 0 {
		t.Error(&panics)
	}
}

func expectWellFormed(t *testing.T, x *protocoltest.Exchange) {
	for _, attempt := range x.Attempts {
		if bytes.ContainsAny(attempt.Target, " \r\n") {
			t.Errorf("a request line holds %q", attempt.Target)
		}
	}
	if response := x.Answer.Response; response != nil {
		for _, field := range response.Fields {
			if !httpguts.ValidHeaderFieldName(string(field.Name)) || !httpguts.ValidHeaderFieldValue(string(field.Value)) {
				t.Errorf("a response has the header %q: %q", field.Name, field.Value)
			}
		}
	}
}
