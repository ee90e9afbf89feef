package pipeline

import "github.com/fusebox-operator/fusebox/proxy/internal/filter/overload"

func (b *EffectivePolicy) takeGuard(before *EffectivePolicy) {
	rules := b.policy.Overload
	if rules == nil {
		before.Close()
		return
	}
	if b.guard = before.Shedder(); b.guard == nil {
		b.guard = overload.NewShedder(b.Log)
	}
	b.guard.SetRules(*rules)
}

// Shedder returns the state of the policy's overload rule, which all of its targets share, or nil. b may be nil.
func (b *EffectivePolicy) Shedder() *overload.Shedder {
	if b == nil {
		return nil
	}
	return b.guard
}

// Close stops what the policy has running. b may be nil.
func (b *EffectivePolicy) Close() {
	if guard := b.Shedder(); guard != nil {
		guard.Close()
	}
}
