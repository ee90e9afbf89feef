package spec

// RateLimit bounds calls by their rate, or by how many are under way.
type RateLimit struct {
	// Name is unique among the limits of its policy or route.
	Name string `json:"name"`
	// Count is how many calls may start in each Per or, if Concurrent, be under way. 0 refuses all.
	Count      int  `json:"count"`
	Concurrent bool `json:"concurrent,omitempty"`
	// Per, Burst, WarmUp and MaxWait are for a rate. Burst is the bucket's size.
	Per    Duration `json:"per,omitempty"`
	Burst  int      `json:"burst,omitempty"`
	WarmUp *WarmUp  `json:"warmUp,omitempty"`
	// MaxWait, unless it is 0, paces calls evenly, and refuses only those whose turn is further off.
	MaxWait Duration `json:"maxWait,omitempty"`
	// Shared is scope: Namespace. Count is then for a namespace's pods together, and each has a Lease.
	Shared bool `json:"shared,omitempty"`

	// Key gives each of its values the whole limit. Calls with no value skip it.
	Key        *Key        `json:"key,omitempty"`
	Exceptions []Exception `json:"exceptions,omitempty"`

	// Callers keeps the limit to their calls, which share it.
	Callers CallerMatches `json:"callers,omitempty"`
	// OtherCallers gives the whole limit to each caller that no other limit of the call's route names in its Callers.
	OtherCallers bool `json:"otherCallers,omitempty"`
	// WhileBusy names a route. Calls are refused while that route's own use is at Count, and are not counted themselves.
	WhileBusy string `json:"whileBusy,omitempty"`
	// Entrance keeps the limit to the calls made while serving an inbound path with this prefix, in whole segments.
	Entrance string `json:"entrance,omitempty"`
}

// WarmUp starts a rate at 1/ColdFactor of itself, and brings it to the whole over Period of load.
type WarmUp struct {
	Period     Duration `json:"period"`
	ColdFactor int      `json:"coldFactor"`
}

// Exception is one key's own Count.
type Exception struct {
	// Key is a hash because the value may be a token, and every caller's pod can read the rules.
	Key   KeyHash `json:"key,string"`
	Count int     `json:"count"`
}

// needsRequest reports whether the limit picks or counts calls by something that a connection does not have.
func (l *RateLimit) needsRequest() bool {
	return l.Key.InRequest() || l.Entrance != "" || l.WhileBusy != ""
}

func (l *RateLimit) entryName() string { return l.Name }
