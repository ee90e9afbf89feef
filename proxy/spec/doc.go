// Package spec is what the operator and the sidecar say to each other: compiled rules one way, reports the other.
// It is the only package under proxy/ that the operator imports.
//
// rules.go has a Policy and one Descriptor for each rule, in the order in which a call meets them. A new rule joins them.
// Policy.EffectiveRules turns those into a route's rules, for the pipeline and for every view. Policy.Validate is what a
// sidecar checks before it runs a policy. feed.go has the messages that carry policies, reports and statistics.
//
// The wire types are JSON in which unknown fields are ignored, so releases can mix. Fields may be
// added; none may be renamed or change its meaning.
package spec
