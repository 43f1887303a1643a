package engine

import (
	"github.com/tidwall/btree"

	"github.com/allocsim/allocsim/units"
)

// holes is the idle memory of a private pool. Neighbours are merged where a block may span both.
type holes struct {
	byAddress btree.Map[units.Address, units.Extent]
	bySize    *btree.BTreeG[units.Extent]
	bytes     units.Bytes
	// contiguous says whether one block may cover an extent.
	contiguous func(units.Extent) bool
}

func newHoles(contiguous func(units.Extent) bool) holes {
	smaller := func(a, b units.Extent) bool { return a.Size < b.Size || a.Size == b.Size && a.Address < b.Address }
	return holes{bySize: btree.NewBTreeGOptions(smaller, btree.Options{NoLocks: true}), contiguous: contiguous}
}

func (h *holes) add(extent units.Extent) {
	below := h.startingAtOrBelow(extent.Address)
	if joined := below.Size + extent.Size; below.Size > 0 && below.End() == extent.Address && h.contiguous(units.Extent{Address: below.Address, Size: joined}) {
		h.remove(below)
		extent = units.Extent{Address: below.Address, Size: joined}
	}
	above, found := h.byAddress.Get(extent.End())
	if found && h.contiguous(units.Extent{Address: extent.Address, Size: extent.Size + above.Size}) {
		h.remove(above)
		extent.Size += above.Size
	}
	h.insert(extent)
}

// holds reports whether an extent lies within one hole.
func (h *holes) holds(extent units.Extent) bool {
	return h.startingAtOrBelow(extent.Address).End() >= extent.End()
}

// take cuts an extent out of the hole that holds it.
func (h *holes) take(extent units.Extent) {
	hole := h.startingAtOrBelow(extent.Address)
	h.remove(hole)
	h.insert(units.Extent{Address: hole.Address, Size: extent.Address.Sub(hole.Address)})
	h.insert(units.Extent{Address: extent.End(), Size: hole.End().Sub(extent.End())})
}

// takeBestFit takes a block from the smallest hole that fits it, the lowest among equals.
func (h *holes) takeBestFit(size, alignment units.Bytes) (address units.Address, found bool) {
	h.bySize.Ascend(units.Extent{Size: size}, func(hole units.Extent) bool {
		address = hole.Address.RoundUp(alignment)
		found = address.Add(size) <= hole.End()
		return !found
	})
	if found {
		h.take(units.Extent{Address: address, Size: size})
	}
	return address, found
}

// takePieces takes size bytes, which must be idle, from the lowest holes.
func (h *holes) takePieces(size units.Bytes) (pieces []units.Extent) {
	for size > 0 {
		_, piece, _ := h.byAddress.Min()
		piece.Size = min(piece.Size, size)
		h.take(piece)
		pieces, size = append(pieces, piece), size-piece.Size
	}
	return pieces
}

// startingAtOrBelow returns the last such hole, or the zero extent.
func (h *holes) startingAtOrBelow(address units.Address) (found units.Extent) {
	h.byAddress.Descend(address, func(_ units.Address, hole units.Extent) bool {
		found = hole
		return false
	})
	return found
}

func (h *holes) insert(hole units.Extent) {
	if hole.Size > 0 {
		h.byAddress.Set(hole.Address, hole)
		h.bySize.Set(hole)
		h.bytes += hole.Size
	}
}

func (h *holes) remove(hole units.Extent) {
	h.byAddress.Delete(hole.Address)
	h.bySize.Delete(hole)
	h.bytes -= hole.Size
}
