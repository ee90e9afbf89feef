package admin

import (
	"bufio"
	"slices"
	"strconv"
	"strings"
)

// page is Prometheus's text format. A failed write means that the reader has gone, and so is ignored.
// A line makes no garbage, since a scrape has thousands and shares one core with the calls.
type page struct{ *bufio.Writer }

// metric is one name on a page. All of its samples must be written before the next is begun.
type metric struct {
	page
	name string
}

func (p page) begin(name, kind, help string) metric {
	p.put("# HELP ", name, " ", help, "\n# TYPE ", name, " ", kind, "\n")
	return metric{p, name}
}

func (p page) put(parts ...string) {
	for _, part := range parts {
		_, _ = p.WriteString(part)
	}
}

func (m metric) count(l labels, n uint64) {
	m.series(l)
	_, _ = m.Write(append(strconv.AppendUint(m.AvailableBuffer(), n, 10), '\n'))
}

func (m metric) value(l labels, v float64) {
	m.series(l)
	_, _ = m.Write(append(strconv.AppendFloat(m.AvailableBuffer(), v, 'g', -1, 64), '\n'))
}

func (m metric) flag(l labels, set bool) {
	var n uint64
	if set {
		n = 1
	}
	m.count(l, n)
}

func (m metric) series(l labels) {
	switch {
	case l.shared == "":
		m.put(m.name, " ")
	case l.name == "":
		m.put(m.name, "{", l.shared, "} ")
	default:
		m.put(m.name, "{", l.shared, ",", l.name, `="`, l.value, `"} `)
	}
}

// labels is the pairs that several lines share, as they are written, and one more that is a line's own.
type labels struct{ shared, name, value string }

var noLabels labels

// labelsOf takes names and values in turn.
func labelsOf(pairs ...string) labels {
	var written []string
	for pair := range slices.Chunk(pairs, 2) {
		written = append(written, pair[0]+`="`+escape(pair[1])+`"`)
	}
	return labels{shared: strings.Join(written, ",")}
}

func (l labels) with(name, value string) labels { return labels{l.shared, name, escape(value)} }

// The format has these three escapes and no others, so Go's quoting would spoil a whole scrape.
var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func escape(value string) string { return escaper.Replace(strings.ToValidUTF8(value, "\uFFFD")) }

func policyLabels(policy string) labels { return labelsOf("policy", policy) }

func routeLabels(policy, target, route string) labels {
	return labelsOf("policy", policy, "target", target, "route", route)
}
