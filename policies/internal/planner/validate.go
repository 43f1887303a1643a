package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidwall/btree"

	"github.com/allocsim/allocsim/units"
)

// Validate checks that every buffer is aligned and lies between 0 and height, and that no two
// share a byte while both are live. Its error names the buffers at fault. It works on the
// caller's own data and shares no code with the solver.
func Validate(buffers []Buffer, offsets []units.Bytes, height units.Bytes) error {
	if len(offsets) != len(buffers) {
		return fmt.Errorf("there are %d offsets for %d buffers", len(offsets), len(buffers))
	}
	var starts []int
	for i, b := range buffers {
		switch offset := offsets[i]; {
		case offset < 0 || offset > height || b.Size > height-offset:
			return fmt.Errorf("buffer %q, of %d bytes at offset %d, lies outside the arena of %d bytes", b.ID, b.Size, offset, height)
		case b.Alignment > 1 && offset%b.Alignment != 0:
			return fmt.Errorf("buffer %q is at offset %d, which is not a multiple of its alignment, %d", b.ID, offset, b.Alignment)
		case b.Size > 0 && b.Lower < b.Upper:
			starts = append(starts, i)
		}
	}
	return findOverlap(buffers, offsets, starts)
}

// findOverlap walks through time with the live buffers ordered by offset. They are disjoint, so a
// new one overlaps some other only if it overlaps the last that begins before its end.
func findOverlap(buffers []Buffer, offsets []units.Bytes, starts []int) error {
	ends := slices.Clone(starts)
	slices.SortFunc(starts, func(a, b int) int { return cmp.Or(cmp.Compare(buffers[a].Lower, buffers[b].Lower), a-b) })
	slices.SortFunc(ends, func(a, b int) int { return cmp.Compare(buffers[a].Upper, buffers[b].Upper) })
	var live btree.Map[units.Bytes, int]
	for _, i := range starts {
		b := buffers[i]
		for ; buffers[ends[0]].Upper <= b.Lower; ends = ends[1:] {
			live.Delete(offsets[ends[0]])
		}
		below := -1
		live.Descend(offsets[i]+b.Size-1, func(_ units.Bytes, j int) bool {
			below = j
			return false
		})
		if below >= 0 && offsets[below]+buffers[below].Size > offsets[i] {
			return fmt.Errorf("buffers %q and %q are both live at %d and both hold offset %d",
				buffers[below].ID, b.ID, b.Lower, max(offsets[below], offsets[i]))
		}
		live.Set(offsets[i], i)
	}
	return nil
}
