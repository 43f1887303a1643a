package trace

import (
	"cmp"
	"fmt"

	"github.com/allocsim/allocsim/units"
)

// Limits bound what a damaged or hostile file can cost. A zero field has its default, which lies
// well above real use. Each field has a flag of the command line, which the refusal names.
type Limits struct {
	// Decompressed (--max-decompressed) is the most that compressed data may expand to. The
	// default is 1 GiB or 200 times the size of the file, whichever is more.
	Decompressed units.Bytes
	// Nesting (--max-nesting) is how deep lists and objects may lie in each other; by default 200.
	Nesting int
	// PickleMemo (--max-pickle-memo) is how many objects a pickle may remember for later
	// reference; by default 200 for each byte of the file, but at least 20 and at most 200 million.
	PickleMemo int
	// Expansion (--max-expansion) is how many items a reader may visit for each byte of the file
	// as it follows references to shared data; by default 100.
	Expansion int
}

// withDefaults fills the zero fields for a file of the given size.
func (l Limits) withDefaults(fileSize units.Bytes) Limits {
	return Limits{
		Decompressed: cmp.Or(l.Decompressed, max(units.GiB, 200*fileSize)),
		Nesting:      cmp.Or(l.Nesting, 200),
		PickleMemo:   cmp.Or(l.PickleMemo, int(min(max(200*fileSize, 20_000_000), 200_000_000))),
		Expansion:    cmp.Or(l.Expansion, 100),
	}
}

// limitError words every refusal alike: limitError("it nests deeper than", 200, "--max-nesting").
func limitError(what string, limit any, flag string) error {
	return fmt.Errorf("%s %v, the limit; if the file is sound, raise it with %s", what, limit, flag)
}
