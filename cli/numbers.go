package cli

import (
	"fmt"
	"strconv"

	"github.com/allocsim/allocsim/units"
)

// grouped writes a count with commas between its thousands.
func grouped[N ~int | ~int64](count N) string {
	text := strconv.FormatInt(int64(count), 10)
	for at := len(text) - 3; at > 0 && text[at-1] != '-'; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return text
}

// exactly writes a size both to be read and to be pasted into a flag.
func exactly(size units.Bytes) string {
	if size < units.KiB {
		return size.String()
	}
	return fmt.Sprintf("%v (%d B)", size, int64(size))
}
