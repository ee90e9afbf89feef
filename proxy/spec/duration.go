package spec

import (
	"fmt"
	"time"
)

// Duration is a time.Duration that is written as a string such as "500ms".
type Duration time.Duration

// Std returns d as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

func (d Duration) String() string { return d.Std().String() }

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf("%q is not a duration: write a number and a unit, such as 500ms or 10s", text)
	}
	*d = Duration(parsed)
	return nil
}

func (d Duration) check(c *checker, at string) { c.duration(at, d, MinDuration) }
