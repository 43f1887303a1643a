package options

import (
	"fmt"
	"strings"
	"time"

	"github.com/allocsim/allocsim/units"
)

// ParseDuration reads a span of time, which needs a unit unless it is 0.
func ParseDuration(text string) (units.Nanos, error) {
	span, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil || span < 0 {
		return 0, fmt.Errorf("%q is not a duration: write a number and a unit, as in 500us or 2s", text)
	}
	return units.Nanos(span), nil
}

// FormatDuration is the inverse of ParseDuration, in ASCII.
func FormatDuration(span units.Nanos) string { return strings.Replace(span.String(), "µ", "u", 1) }
