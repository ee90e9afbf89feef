package pipeline

import "github.com/fusebox-operator/fusebox/proxy/internal/filter/overload"

func (b *Blueprint) takeGuard(before *Blueprint) {
	rules := b.policy.Overload
	if rules == nil {
		before.Close()
		return
	}
	if b.guard = before.Guard(); b.guard == nil {
		b.guard = overload.NewGuard(b.Log)
	}
	b.guard.SetRules(*rules)
}

// Guard returns the state of the policy's overload rule, which all of its targets share, or nil. b may be nil.
func (b *Blueprint) Guard() *overload.Guard {
	if b == nil {
		return nil
	}
	return b.guard
}

// Close stops what the policy has running. b may be nil.
func (b *Blueprint) Close() {
	if guard := b.Guard(); guard != nil {
		guard.Close()
	}
}
