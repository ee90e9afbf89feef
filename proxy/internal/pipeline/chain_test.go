package pipeline

import (
	"maps"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestEveryDescriptorHasAFilterAndEveryFilterADescriptor(t *testing.T) {
	unclaimed := maps.Clone(builders)
	for _, descriptor := range spec.Descriptors() {
		if unclaimed[descriptor.Name] == nil {
			t.Errorf("%s has no filter: call register from its rule_*.go", descriptor.Name)
		}
		delete(unclaimed, descriptor.Name)
	}
	for name := range unclaimed {
		t.Errorf("%s has a filter, but no descriptor in proxy/spec/rules.go", name)
	}
}
