package spec

import "slices"

// RateLimit bounds calls by their rate, or by how many are in flight.
type RateLimit struct {
	// Name is unique among the limits of its policy or route.
	Name string `json:"name"`
	// Count is how many calls may start in each Per or, if Concurrent, be in flight. 0 refuses all.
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

// limitList checks what no one limit can tell. A limit's state is found by its name, and a keyed one's is large.
func (c *checker) limitList(field string, limits []RateLimit) (bounded bool) {
	if !c.entries(field, len(limits), MaxRateLimits) {
		return false
	}
	for i := range limits {
		first := slices.IndexFunc(limits, func(other RateLimit) bool { return other.Name == limits[i].Name })
		c.Require(first == i, ItemPath(field, i)+".name", "is that of rateLimits[%d]: give each limit its own", first)
	}
	return true
}

func (l *RateLimit) check(c *checker, at string) {
	c.label(at+".name", l.Name, "per-tenant")
	l.checkCount(c, at, l.Count)
	if l.Concurrent {
		shaped := l.Per != 0 || l.Burst != 0 || l.WarmUp != nil || l.MaxWait != 0
		c.Require(!shaped, at+".concurrent", "is no rate: remove per, burst, warmUp and queue, or write requests")
	} else {
		l.checkRate(c, at)
	}
	l.Key.check(c, at+".key")
	if c.entries(at+".exceptions", len(l.Exceptions), MaxExceptions) {
		for i, exception := range l.Exceptions {
			l.checkCount(c, ItemPath(at+".exceptions", i), exception.Count)
		}
	}

	// A limiter counts by key, by caller, for the namespace or for another route, and has the state for only one of those.
	if l.Key != nil {
		c.Require(!l.Shared, at+".scope", "is Namespace, which shares one count, and key keeps one for each value: remove scope or key")
	}
	if l.OtherCallers {
		c.Require(l.Key == nil && !l.Shared, at+".otherCallers", "keeps a count for each caller, in each pod: remove key and scope, or otherCallers")
	}
	if l.WhileBusy != "" {
		c.Require(l.Key == nil && !l.OtherCallers && !l.Shared, at+".whileBusy",
			"reads one count, that of the other route in this pod: remove key, otherCallers and scope")
	}
}

// checkCount checks the limit's own count, or that of one of its exceptions.
func (l *RateLimit) checkCount(c *checker, at string, count int) {
	if l.Concurrent {
		c.number(at+".concurrent", count, 0, MaxConcurrent)
	} else {
		c.number(at+".requests", count, 0, MaxCalls)
	}
}

// checkRate keeps the bucket's arithmetic finite, since a wait is worked out from it.
func (l *RateLimit) checkRate(c *checker, at string) {
	l.Per.check(c, at+".per")
	if l.MaxWait != 0 {
		l.MaxWait.check(c, at+".queue.maxWait")
	} else if l.Count != 0 || l.Burst != 0 {
		c.number(at+".burst", l.Burst, 1, MaxCalls)
	}
	if l.WarmUp != nil {
		l.WarmUp.Period.check(c, at+".warmUp.period")
		c.number(at+".warmUp.coldFactor", l.WarmUp.ColdFactor, 2, MaxColdFactor)
	}
}
