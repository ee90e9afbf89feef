package compile

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const hashPrefix = "sha256:"

// sourceOf returns a valid spec as JSON. Status keeps that, so each exception's value is replaced by its hash in the rules.
func sourceOf(written *v1alpha1.PolicySpec, rules *spec.Policy) ([]byte, error) {
	source := written.DeepCopy()
	hideValues(source.RateLimits, rules.RateLimits)
	for i := range source.Routes {
		hideValues(source.Routes[i].RateLimits, rules.Routes[i].RateLimits)
	}
	return json.Marshal(source)
}

func hideValues(written []v1alpha1.RateLimit, compiled []spec.RateLimit) {
	for i := range written {
		for j := range written[i].Exceptions {
			written[i].Exceptions[j].Value = hashPrefix + compiled[i].Exceptions[j].Key.String()
		}
	}
}

// hiddenValue reads what hideValues wrote.
func hiddenValue(value string) (spec.KeyHash, bool) {
	digits, hidden := strings.CutPrefix(value, hashPrefix)
	hash, err := strconv.ParseUint(digits, 16, 64)
	return spec.KeyHash(hash), hidden && err == nil
}
