package cli

import (
	"fmt"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/units"
)

// grouped writes a count with commas between its thousands.
func grouped[N ~int | ~int64](count N) string { return study.Grouped(int64(count)) }

// exactly writes a size both to be read and to be pasted into a flag.
func exactly(size units.Bytes) string {
	if size < units.KiB {
		return size.String()
	}
	return fmt.Sprintf("%v (%d B)", size, int64(size))
}
