package trace

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/ledger"
	"github.com/allocsim/allocsim/units"
)

// deviceUse is how much a file shows of one device.
type deviceUse struct {
	ranOut      bool
	allocations int
	// held is the memory at the end, where the file tells it.
	held units.Bytes
}

func (u deviceUse) outranks(other deviceUse) bool {
	if u.ranOut != other.ranOut {
		return u.ranOut
	}
	return cmp.Or(cmp.Compare(u.allocations, other.allocations), cmp.Compare(u.held, other.held)) > 0
}

// count adds a profiler's memory event.
func (u *deviceUse) count(kind ledger.Kind) {
	switch kind {
	case ledger.Alloc:
		u.allocations++
	case ledger.Failure:
		u.ranOut = true
	}
}

// chooseDevice takes the device asked for, else one that ran out of memory, else the busiest, and
// notes it in the header. There must be at least one.
func chooseDevice(uses map[int]deviceUse, asked *int, header *Header) (int, error) {
	numbers := slices.Sorted(maps.Keys(uses))
	names, best := make([]string, len(numbers)), numbers[0]
	for i, number := range numbers {
		names[i] = strconv.Itoa(number)
		if uses[number].outranks(uses[best]) {
			best = number
		}
	}
	switch list := strings.Join(names, ", "); {
	case asked != nil && !slices.Contains(numbers, *asked):
		return 0, fmt.Errorf("it has nothing for device %d, only for device %s", *asked, list)
	case asked != nil:
		best = *asked
	case len(numbers) > 1:
		reason := "the busiest"
		if uses[best].ranOut {
			reason = "which ran out of memory"
		}
		header.warnf("The file covers devices %s. This is device %d, %s; choose another with --device.", list, best, reason)
	}
	header.Device = &best
	return best, nil
}
