package options

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/allocsim/allocsim/units"
)

var (
	groupedWhole = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+$`)
	// 1.000 is left out, since some would read it as a thousand.
	floatingWhole = regexp.MustCompile(`^[+-]?\d+(\.00?|(\.\d+)?[eE]\+?\d{1,2})$`)
)

// Digits respells a whole number such as 1,000,000, 1e6 or 4.0 in plain digits. Any other text it
// returns as it is, for strconv to read or refuse.
func Digits(text string) string {
	if groupedWhole.MatchString(text) {
		return strings.ReplaceAll(text, ",", "")
	}
	const inexact = 1 << 53
	if x, _ := strconv.ParseFloat(text, 64); floatingWhole.MatchString(text) && x == math.Trunc(x) && math.Abs(x) < inexact {
		return strconv.FormatInt(int64(x), 10)
	}
	return text
}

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
