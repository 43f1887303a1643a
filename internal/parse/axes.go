package parse

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// CapacityChoice is the memory that the driver can give, in one of three ways. The zero value leaves
// it to the simulator.
type CapacityChoice struct {
	Size units.Bytes
	// Multiple is of the trace's lower bound.
	Multiple float64
	// Smallest asks for the least at which each policy completes.
	Smallest bool
}

// Capacity reads a size, a multiple such as "1.05x", or "smallest".
func Capacity(text string) (CapacityChoice, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	if word == result.Smallest {
		return CapacityChoice{Smallest: true}, nil
	}
	if number := strings.TrimRight(word, "x×"); number != word {
		const most = 1e6
		multiple, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if inRange := multiple > 0 && multiple <= most; err != nil || !inRange {
			return CapacityChoice{}, fmt.Errorf("%q is not a multiple of the lower bound: write a number above 0 and an x, as in 1.05x", text)
		}
		return CapacityChoice{Multiple: multiple}, nil
	}
	size, err := Size(text)
	if err != nil {
		return CapacityChoice{}, fmt.Errorf("%w (or write %s, or a multiple of the lower bound such as 1.05x)", err, result.Smallest)
	}
	return CapacityChoice{Size: size}, nil
}

// String is the inverse of Capacity.
func (c CapacityChoice) String() string {
	switch {
	case c.Smallest:
		return result.Smallest
	case c.Multiple != 0:
		return strconv.FormatFloat(c.Multiple, 'f', -1, 64) + "x"
	}
	return c.Size.Exact()
}

// Rule returns a run's capacity_rule, which is nil unless the capacity follows from the trace.
func (c CapacityChoice) Rule() *string {
	if !c.Smallest && c.Multiple == 0 {
		return nil
	}
	return new(c.String())
}

// For returns the capacity for a trace of this lower bound, or 0 if that is still to be found.
func (c CapacityChoice) For(bound units.Bytes) units.Bytes {
	if c.Multiple == 0 {
		return c.Size
	}
	return units.Bytes(min(max(math.Round(c.Multiple*float64(bound)), 1), float64(units.MaxBytes)))
}

// NoLimit is the limit that lifts a trace's, as sim.NoLimit does.
const NoLimit units.Bytes = -1

const noLimit = "none"

// Limit reads a size above 0, or "none".
func Limit(text string) (units.Bytes, error) {
	if strings.EqualFold(text, noLimit) {
		return NoLimit, nil
	}
	size, err := Size(text)
	if err != nil {
		return 0, fmt.Errorf("%w (%q lifts the limit)", err, noLimit)
	}
	return size, nil
}

// FormatLimit is the inverse of Limit.
func FormatLimit(limit units.Bytes) string {
	if limit == NoLimit {
		return noLimit
	}
	return limit.Exact()
}

// SpillNames lists the rules for blocks that do not fit the SRAM.
func SpillNames() []string { return []string{"lru", "fifo", "largest", "dram", "none"} }

// Spill reads one of SpillNames.
func Spill[Rule ~string](text string) (Rule, error) {
	if !slices.Contains(SpillNames(), text) {
		return "", fmt.Errorf("unknown rule %q: %s", text, suggest.Hint(text, SpillNames()))
	}
	return Rule(text), nil
}

// Shard reads "I/N": part I, from 0, of a sweep that is cut into N parts.
func Shard(text string) (index, count int, _ error) {
	left, right, _ := strings.Cut(text, "/")
	index, errIndex := strconv.Atoi(left)
	count, errCount := strconv.Atoi(right)
	if errIndex != nil || errCount != nil {
		return 0, 0, fmt.Errorf("%q is not of the form I/N, as in 0/8", text)
	}
	return index, count, CheckShard(index, count)
}

// CheckShard refuses a shard that no sweep has.
func CheckShard(index, count int) error {
	const most = 1_000_000 // far above any cluster's largest job array
	switch {
	case count < 1 || count > most:
		return fmt.Errorf("the number of shards must be from 1 to %d", most)
	case index < 0 || index >= count:
		return fmt.Errorf("shards count from 0, so those of %d are 0 to %d", count, count-1)
	}
	return nil
}
