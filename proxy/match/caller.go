package match

import "github.com/fusebox-operator/fusebox/proxy/spec"

// Admits reports whether an access rule lets a caller through. The zero Caller is an unknown one, which is on no list.
func Admits(rules *spec.Access, caller spec.Caller) bool {
	listed := caller != spec.Caller{} && rules.Callers.Has(caller)
	return listed != rules.Deny
}
