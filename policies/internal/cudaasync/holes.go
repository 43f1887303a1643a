package cudaasync

import (
	"cmp"
	"slices"

	"github.com/tidwall/btree"

	"github.com/allocsim/allocsim/units"
)

// hole is free addresses.
type hole struct {
	units.Extent
	// serial orders holes by when they got their size, and freed by when they last grew.
	serial, freed int64
}

// holes is a free list in which no two holes touch.
type holes struct {
	byAddress, bySize *btree.BTreeG[hole]
	serial            int64
}

func newHoles() *holes {
	alone := btree.Options{NoLocks: true}
	return &holes{
		byAddress: btree.NewBTreeGOptions(func(a, b hole) bool { return a.Address < b.Address }, alone),
		bySize:    btree.NewBTreeGOptions(func(a, b hole) bool { return a.Size < b.Size || a.Size == b.Size && a.serial < b.serial }, alone),
	}
}

// add frees an extent, and merges it with the holes on either side.
func (h *holes) add(free units.Extent) {
	if above, ok := h.byAddress.Get(hole{Extent: units.Extent{Address: free.End()}}); ok {
		h.remove(above)
		free.Size += above.Size
	}
	var below hole
	h.byAddress.Descend(hole{Extent: free}, func(next hole) bool { below = next; return false })
	if below.Size > 0 && below.End() == free.Address {
		h.remove(below)
		free = units.Extent{Address: below.Address, Size: below.Size + free.Size}
	}
	h.insert(free, h.serial+1)
}

func (h *holes) insert(free units.Extent, freed int64) {
	if free.Size > 0 {
		h.serial++
		h.byAddress.Set(hole{free, h.serial, freed})
		h.bySize.Set(hole{free, h.serial, freed})
	}
}

func (h *holes) remove(old hole) {
	h.byAddress.Delete(old)
	h.bySize.Delete(old)
}

// bestFit returns the smallest hole of at least this size, among those that suit if that is not nil.
func (h *holes) bestFit(size units.Bytes, suits func(units.Extent) bool) (best hole, ok bool) {
	h.bySize.Ascend(hole{Extent: units.Extent{Size: size}}, func(next hole) bool {
		best, ok = next, suits == nil || suits(next.Extent)
		return !ok
	})
	return best, ok
}

// cut takes size bytes from the low end of a hole.
func (h *holes) cut(from hole, size units.Bytes) units.Extent {
	h.remove(from)
	h.insert(units.Extent{Address: from.Address.Add(size), Size: from.Size - size}, from.freed)
	return units.Extent{Address: from.Address, Size: size}
}

// moveTo empties the list into another, last freed first.
func (h *holes) moveTo(other *holes) {
	all := h.byAddress.Items()
	slices.SortFunc(all, func(a, b hole) int { return cmp.Compare(b.freed, a.freed) })
	for _, next := range all {
		h.remove(next)
		other.add(next.Extent)
	}
}

// fromTheTop yields the holes, highest first.
func (h *holes) fromTheTop(yield func(units.Extent) bool) {
	h.byAddress.Reverse(func(next hole) bool { return yield(next.Extent) })
}
