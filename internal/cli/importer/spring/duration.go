package spring

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/fusebox-operator/fusebox/internal/cli/importer/source"
)

const amount = `([0-9]{1,19}(?:\.[0-9]{1,9})?)`

var (
	simpleDuration = regexp.MustCompile(`^\+?` + amount + ` ?(ns|us|ms|s|m|h|d|)$`)
	isoDuration    = regexp.MustCompile(`^p(?:` + amount + `d)?(?:t(?:` + amount + `h)?(?:` + amount + `m)?(?:` + amount + `s)?)?$`)
	milliseconds   = map[string]float64{"ns": 1e-6, "us": 1e-3, "ms": 1, "": 1, "s": 1e3, "m": 60e3, "h": 3600e3, "d": 86400e3}
)

// Milliseconds reads a duration such as 500ms, PT5S or, for milliseconds, a bare number.
func Milliseconds(v *source.Value, absent float64) float64 {
	if v == nil {
		return absent
	}
	in := func(digits, unit string) float64 {
		number, _ := strconv.ParseFloat(digits, 64) // A part that is left out is 0.
		return number * milliseconds[unit]
	}
	text := strings.ToLower(v.Text())
	if parts := simpleDuration.FindStringSubmatch(text); parts != nil {
		return in(parts[1], parts[2])
	}
	if parts := isoDuration.FindStringSubmatch(text); parts != nil && strings.Join(parts[1:], "") != "" {
		return in(parts[1], "d") + in(parts[2], "h") + in(parts[3], "m") + in(parts[4], "s")
	}
	v.Fault("%.80q is not a duration: write one alone, such as 500ms, 5s or PT5S", v.Text())
	return absent
}
