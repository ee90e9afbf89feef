package validate

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestRepeatedKeysAreSoughtOnlyWhereAFieldCanBe(t *testing.T) {
	for depth, want := range map[int]int{10: 1, maxFieldLength: 0} {
		var document yaml.Node
		if err := yaml.Unmarshal([]byte(strings.Repeat("{a: ", depth)+"{b: 1, b: 2}"+strings.Repeat("}", depth)), &document); err != nil {
			t.Fatal(err)
		}
		if got := repeatedKeys(sourceOf(&document).node, ""); len(got) != want {
			t.Errorf("at depth %d there are %d faults, want %d", depth, len(got), want)
		}
	}
}
