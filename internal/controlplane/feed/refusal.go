package feed

// refusal is a reason to end a connection. The sidecar is told its words, and logs them.
type refusal struct {
	kind  refusalKind
	words string
}

func (r refusal) Error() string { return r.words }

// refusalKind is what a refusal is counted under.
type refusalKind string

const (
	busy         refusalKind = "busy"
	loading      refusalKind = "loading"
	otherVersion refusalKind = "version"
	badToken     refusalKind = "token"
	unreviewed   refusalKind = "review-failed"
	podGone      refusalKind = "pod-gone"
	superseded   refusalKind = "superseded"
	pastLimit    refusalKind = "limit"
)
