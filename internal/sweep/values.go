package sweep

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

// The values of an axis read the same in a flag and in a scenario.

const noLimit = "none"

// SpillNames are the rules that ParseSpill accepts.
var SpillNames = []string{
	string(sim.SpillLRU), string(sim.SpillFIFO), string(sim.SpillLargest), string(sim.SpillDRAM), string(sim.SpillNone),
}

// ParseSize reads a size above 0.
func ParseSize(text string) (units.Bytes, error) {
	size, err := table.ParseSize(text)
	if err == nil && size == 0 {
		return 0, errors.New("the size must be above 0")
	}
	return size, err
}

// ParseLimit reads a size above 0, or "none".
func ParseLimit(text string) (units.Bytes, error) {
	if strings.EqualFold(text, noLimit) {
		return sim.NoLimit, nil
	}
	size, err := ParseSize(text)
	if err != nil {
		return 0, fmt.Errorf("%w (%q lifts the limit)", err, noLimit)
	}
	return size, nil
}

// FormatLimit is the inverse of ParseLimit.
func FormatLimit(limit units.Bytes) string {
	if limit == sim.NoLimit {
		return noLimit
	}
	return limit.Exact()
}

// ParseSpill reads one of SpillNames.
func ParseSpill(text string) (sim.Spill, error) {
	if !slices.Contains(SpillNames, text) {
		return "", fmt.Errorf("unknown rule %q: %s", text, suggest.Hint(text, SpillNames))
	}
	return sim.Spill(text), nil
}

// ParseDevice reads a device's number.
func ParseDevice(text string) (int, error) { return parseFrom(0, text) }

// ParseCount reads a whole number above 0.
func ParseCount(text string) (int, error) { return parseFrom(1, text) }

func parseFrom(least int, text string) (int, error) {
	n, err := strconv.Atoi(options.Digits(text))
	if err != nil || n < least {
		return 0, fmt.Errorf("%q is not a whole number from %d up", text, least)
	}
	return n, nil
}
