package spec

import (
	"net/url"
	"strings"
)

// Collapse gathers requests for single items into one batch call.
type Collapse struct {
	Window   Duration `json:"window"`
	MaxBatch int      `json:"maxBatch"`
	// Key is from a PathParam or the Query.
	Key Key `json:"key"`
	// BatchPath holds {{keys}} once.
	BatchPath string `json:"batchPath"`
	// ItemsField is empty when the reply is itself the list.
	ItemsField string `json:"itemsField,omitempty"`
	KeyField   string `json:"keyField"`
}

func (r *Collapse) check(c *checker, at string) {
	r.Window.check(c, at+".window")
	c.number(at+".maxBatch", r.MaxBatch, 1, MaxBatch)
	// The batch's target is the request's with the key taken out, so the key must be part of that.
	c.Require(r.Key.From == FromPathParam || r.Key.From == FromQuery, at+".key.from", "is %.80q: use PathParam or Query", r.Key.From)
	if c.RequireLength(at+".batchPath", r.BatchPath, MaxPathLength) {
		c.batchPath(at+".batchPath", r.BatchPath)
	}
}

// batchPath checks a path that is written into a request line as it is.
func (c *checker) batchPath(field, path string) {
	before, after, found := strings.Cut(path, "{{keys}}")
	sample := before + "x" + after
	_, err := url.PathUnescape(sample)
	needsEscape := func(r rune) bool { return r <= ' ' || r > '~' || r == '#' }
	c.Require(strings.HasPrefix(path, "/"), field, "%.80q must start with /", path)
	c.Require(found && !strings.Contains(sample, "{{"), field, "must hold {{keys}} once and no other placeholder, as in /users?ids={{keys}}")
	c.Require(err == nil && !strings.ContainsFunc(path, needsEscape), field,
		"holds a space, #, a lone %% or a character that is not printable ASCII: percent-encode it")
}
