package spec_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestTrimKeepsTheBusiestInOneOrder(t *testing.T) {
	var use spec.GlobalUsage
	for i := range 1000 {
		use.Demands = append(use.Demands, spec.Demand{LimitID: spec.LimitID{Name: fmt.Sprint(i)}})
		use.Windows = append(use.Windows, spec.Window{Generation: uint64(i), Calls: 5})
	}
	use.Demands[999].Wanted, use.Windows[999].Failures = 0.5, 1
	reversed := spec.GlobalUsage{Demands: slices.Clone(use.Demands), Windows: slices.Clone(use.Windows)}
	slices.Reverse(reversed.Demands)
	slices.Reverse(reversed.Windows)
	use.Trim()
	reversed.Trim()
	if len(use.Demands) != spec.MaxDemands || len(use.Windows) != spec.MaxWindows || use.Demands[0].Wanted == 0 || use.Windows[0].Failures == 0 {
		t.Errorf("kept %d demands from %+v, and %d windows from %+v", len(use.Demands), use.Demands[0], len(use.Windows), use.Windows[0])
	}
	if !reflect.DeepEqual(use, reversed) {
		t.Error("the result depends on the order that they came in")
	}
}
