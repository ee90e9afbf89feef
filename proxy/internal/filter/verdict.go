package filter

// Verdict is what a call says of the health of its target.
type Verdict uint8

// An ignored call says nothing about the target.
const (
	Ignored Verdict = iota
	Success
	Failure
)
