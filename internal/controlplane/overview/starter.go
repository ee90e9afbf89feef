package overview

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// The names are quoted because YAML would read a Service called "no" or "null" as something else.
const starterPolicy = `# The circuit opens when half of at least 20 calls in 10 s fail, and is probed after 5 s.
# To see what it would do first, add "mode: Observe" under spec.
apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata:
  name: %q
  namespace: %q
spec:
  target:
    service: %q
`

// starter returns a policy for all callers of a Service, under a name that applying it would not take from another.
func (s *Sources) starter(target string) string {
	namespace, service, _ := strings.Cut(target, "/")
	name := types.NamespacedName{Namespace: namespace, Name: service}
	for n := 2; s.Status(name) != nil; n++ {
		name.Name = fmt.Sprintf("%s-%d", service, n)
	}
	return fmt.Sprintf(starterPolicy, name.Name, namespace, service)
}
