package infile

import (
	"cmp"

	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/units"
)

// Limits has the fields of trace.Limits, which describes them.
type Limits struct {
	Decompressed                   units.Bytes
	Nesting, PickleMemo, Expansion int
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

// TooLarge refuses a file that exceeds Decompressed. As with the other limits, what is a clause
// that the limit's value completes: "it decompresses to more than".
func (l Limits) TooLarge(what string) error {
	return limitError(what, l.Decompressed, hint.MaxDecompressed)
}

// TooDeep refuses a file that exceeds Nesting.
func (l Limits) TooDeep(what string) error { return limitError(what, l.Nesting, hint.MaxNesting) }

// TooMuchMemo refuses a file that exceeds PickleMemo.
func (l Limits) TooMuchMemo(what string) error {
	return limitError(what, l.PickleMemo, hint.MaxPickleMemo)
}

// TooExpansive refuses a file that exceeds Expansion.
func (l Limits) TooExpansive(what string) error {
	return limitError(what, l.Expansion, hint.MaxExpansion)
}

func limitError(what string, limit any, option hint.Option) error {
	return hint.Errorf("%s %v, the limit; if the file is sound, raise it with %s", what, limit, option)
}
