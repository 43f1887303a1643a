package torchconf

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// Divisions is roundup_power2_divisions: into how many steps the sizes from 2^i MiB up to twice
// that are divided. The first slot also covers all smaller sizes, and the last all larger ones.
// Both 0 and 1 mean rounding to the granule, and 1 is stored as 0.
type Divisions [16]uint32

// UnmarshalText reads PyTorch's forms: "4", or "[256:1,512:2,>:8]" with or without the brackets.
func (d *Divisions) UnmarshalText(data []byte) error {
	text := strings.Join(strings.Fields(string(data)), "")
	*d = Divisions{}
	if text != "" && !strings.ContainsAny(text, "[:") {
		count, err := divisionCount(text)
		d.fill(0, len(d), count)
		return err
	}
	list, last := strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), -1
	for item := range strings.FieldsFuncSeq(list, func(c rune) bool { return c == ',' }) {
		from, countText, found := strings.Cut(item, ":")
		if !found {
			return fmt.Errorf("%q is not of the form MIB:DIVISIONS or >:DIVISIONS", item)
		}
		count, err := divisionCount(countText)
		if err != nil {
			return err
		}
		if from == ">" {
			d.fill(max(last, 0)+1, len(d), count)
			continue
		}
		mib, err := strconv.ParseUint(from, 10, 64)
		if err != nil || bits.OnesCount64(mib) != 1 {
			return fmt.Errorf("the interval %q is not a power of two", from)
		}
		slot := min(bits.Len64(mib)-1, len(d)-1)
		if last < 0 {
			d.fill(0, slot, count)
		}
		d[slot], last = count, slot
	}
	return nil
}

func divisionCount(text string) (uint32, error) {
	count, err := strconv.ParseUint(text, 10, 32)
	if err != nil || count&(count-1) != 0 {
		return 0, fmt.Errorf("the number of divisions, %q, is not a power of two", text)
	}
	if count == 1 {
		return 0, nil
	}
	return uint32(count), nil
}

func (d *Divisions) fill(from, to int, count uint32) {
	for i := from; i < to; i++ {
		d[i] = count
	}
}

// MarshalText writes a short form that PyTorch reads as the same table, or nothing for the default.
func (d Divisions) MarshalText() ([]byte, error) {
	first := slices.IndexFunc(d[:], func(count uint32) bool { return count != d[0] }) - 1
	if first < 0 && d[0] == 0 {
		return nil, nil
	}
	if first < 0 {
		return fmt.Appendf(nil, "%d", d[0]), nil
	}
	last := len(d) - 1
	for d[last] == d[len(d)-1] {
		last--
	}
	// Every slot from first to last is named, and 1 stands for 0, which older releases refuse.
	text := []byte("[")
	for slot := first; slot <= last; slot++ {
		text = fmt.Appendf(text, "%d:%d,", 1<<slot, max(d[slot], 1))
	}
	return fmt.Appendf(text, ">:%d]", max(d[len(d)-1], 1)), nil
}
