package input

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// DeviceUse is how much a file shows of one device.
type DeviceUse struct {
	RanOut      bool
	Allocations int
	// Held is the memory at the end, where the file tells it.
	Held units.Bytes
}

func (u DeviceUse) outranks(other DeviceUse) bool {
	if u.RanOut != other.RanOut {
		return u.RanOut
	}
	return cmp.Or(cmp.Compare(u.Allocations, other.Allocations), cmp.Compare(u.Held, other.Held)) > 0
}

// ChooseDevice takes the device asked for, else one that ran out of memory, else the busiest, and
// notes it in the header. uses must not be empty.
func ChooseDevice(uses map[int]DeviceUse, asked *int, header *model.Header) (int, error) {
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
		if uses[best].RanOut {
			reason = "which ran out of memory"
		}
		Warnf(header, "The file covers devices %s. This is device %d, %s; choose another with --device.", list, best, reason)
	}
	header.Device = &best
	return best, nil
}
