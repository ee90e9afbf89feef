package certs

import (
	"slices"
	"time"
)

// renewBefore is how long before a CA expires its successor is made.
const renewBefore = year

// keyring is the trusted CAs, in the order in which they sign.
type keyring []ca

// signer returns the newest CA whose signsFrom has passed. The keyring must not be empty.
func (s keyring) signer(now time.Time) ca {
	for _, c := range slices.Backward(s) {
		if !now.Before(c.signsFrom) {
			return c
		}
	}
	return s[0]
}

func (s keyring) bundle() []byte {
	var bundle []byte
	for _, c := range s {
		bundle = append(bundle, c.certificatePEM()...)
	}
	return bundle
}

// advance returns the keyring as it should be now: without the CAs that have expired or been retired, and with
// a new CA if there is none, if the last is near its expiry, or if rotate asks for one.
func (s keyring) advance(now time.Time, overlap time.Duration, rotate bool) (keyring, error) {
	next := slices.DeleteFunc(slices.Clone(s), func(c ca) bool { return now.After(c.certificate.NotAfter) })
	for len(next) > 1 && !now.Before(next[1].signsFrom.Add(overlap)) {
		next = next[1:]
	}
	if len(next) == 0 {
		first, err := newCA(now, now)
		return keyring{first}, err
	}
	last := next[len(next)-1]
	// A successor that has yet to sign is as good as one made now. Not adding another keeps the list short.
	waiting := len(next) > 1 && now.Before(last.signsFrom)
	due := rotate || !now.Before(last.certificate.NotAfter.Add(-renewBefore))
	if waiting || !due {
		return next, nil
	}
	successor, err := newCA(now, earlier(now.Add(overlap), last.certificate.NotAfter))
	return append(next, successor), err
}

// mergeRecreated returns what a Secret that was deleted and created again should hold. Sidecars trust only s,
// so a CA that a new replica put in the Secret must wait out the overlap before it signs, like any successor.
func (s keyring) mergeRecreated(found keyring, now time.Time, overlap time.Duration) keyring {
	if slices.ContainsFunc(found, func(c ca) bool { return slices.ContainsFunc(s, c.equal) }) || len(s) == 0 {
		return found
	}
	merged := slices.Clone(s)
	for _, c := range found {
		c.signsFrom = now.Add(overlap).UTC().Truncate(time.Second)
		merged = append(merged, c)
	}
	return merged
}

// nextRetirement returns when advance will next drop a CA that has been succeeded, if it ever will.
func (s keyring) nextRetirement(overlap time.Duration) (time.Time, bool) {
	if len(s) < 2 {
		return time.Time{}, false
	}
	return s[1].signsFrom.Add(overlap), true
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
