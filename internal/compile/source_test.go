package compile_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/compile"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestAnExceptionsValueIsNeitherSentNorKeptAndIsRestored(t *testing.T) {
	for key, value := range map[string]string{
		"{from: Header, name: Authorization}": "Bearer hunter2",
		"{from: Query, name: id}":             "sha256:00000000000000ff",
		"{from: Path}":                        "/hunter2",
		"{from: Caller}":                      "shop/hunter2",
		"{from: ClientIP}":                    "192.0.2.7",
	} {
		limits := `rateLimits: [{name: each, requests: 9, key: ` + key + `, exceptions: [{value: "` + value + `", requests: 1}]}]`
		good, err := compiled(t, onRoute(strings.Replace(limits, "each", "own", 1))+"\nenforceAt: Server\n"+limits)
		if err != nil {
			t.Fatal(err)
		}
		if got := good.Rules.RateLimits[0].Exceptions[0].Key; got != spec.HashKey([]byte(value)) {
			t.Errorf("%s is hashed as %s", value, got)
		}
		if sent, err := json.Marshal(good.Rules); err != nil || strings.Contains(good.Source+string(sent), value) {
			t.Errorf("%s is in %s or %s (%v)", value, good.Source, sent, err)
		}
		policy := &v1alpha1.CircuitBreakerPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "p", UID: "u", Generation: 9}}
		policy.Status.LastGood = &v1alpha1.LastGood{Generation: 7, Spec: good.Source}
		if got := compile.Restore(policy); !reflect.DeepEqual(got, good) {
			t.Errorf("%s\n got %+v\nwant %+v", good.Source, got, good)
		}
	}
}
