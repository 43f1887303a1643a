package sweep

import (
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

// The values of an axis read the same in a flag and in a scenario.

const noLimit = "none"

// SpillNames are the rules that ParseSpill accepts.
var SpillNames = []string{
	string(sim.SpillLRU), string(sim.SpillFIFO), string(sim.SpillLargest), string(sim.SpillDRAM), string(sim.SpillNone),
}

// ParseLimit reads a size above 0, or "none".
func ParseLimit(text string) (units.Bytes, error) {
	if strings.EqualFold(text, noLimit) {
		return sim.NoLimit, nil
	}
	size, err := parse.Size(text)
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
