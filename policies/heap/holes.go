package heap

import (
	"iter"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/policies/internal/heapcore"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Holes are the free extents below the highest block that can hold the present request, at its
// alignment. They are indexed by size and by offset, so Smallest, Largest and Lowest usually take
// O(log n) time. Each returns the zero Hole if there is none.
//
// A Hole and its spots are good until Place returns.
type Holes struct {
	list  *freelist.List
	index *freelist.Gauge
	shape heapcore.Shape
	// turn counts the requests from 1, so that a spot kept from an earlier one is noticed.
	turn int64
}

// All yields the holes from the smallest up, the lowest first among equals.
func (h *Holes) All() iter.Seq[Hole] {
	return func(yield func(Hole) bool) {
		for id := range h.index.From(h.shape.Size, h.shape.Alignment) {
			if hole, fits := h.hole(id); fits && !yield(hole) {
				return
			}
		}
	}
}

// Smallest returns the hole that best-fit would choose.
func (h *Holes) Smallest() Hole {
	for hole := range h.All() {
		return hole
	}
	return Hole{}
}

// Largest returns the hole that worst-fit would choose.
func (h *Holes) Largest() Hole {
	for id := range h.index.From(max(h.index.Largest(), h.shape.Size), 1) {
		if hole, fits := h.hole(id); fits {
			return hole
		}
	}
	return h.best(func(a, b Hole) bool { return a.Size() > b.Size() })
}

// Lowest returns the hole that first-fit would choose.
func (h *Holes) Lowest() Hole {
	if id := h.index.Find(h.shape.Size); id != chunks.None {
		if hole, fits := h.hole(id); fits {
			return hole
		}
	}
	return h.best(func(a, b Hole) bool { return a.Offset() < b.Offset() })
}

// best tries every hole. It is for when alignment rules out the one that an index found.
func (h *Holes) best(better func(a, b Hole) bool) (best Hole) {
	for hole := range h.All() {
		if best.Size() == 0 || better(hole, best) {
			best = hole
		}
	}
	return best
}

func (h *Holes) hole(id chunks.ID) (_ Hole, fits bool) {
	low, fits := h.list.LowIn(id, h.shape.Size, h.shape.Alignment)
	return Hole{holes: h, extent: h.list.Interval(id), low: Spot{spot: low, turn: h.turn}}, fits
}

// Hole is a free extent that can hold the request. The zero Hole stands for none: its Size is 0 and
// its spots are the top of the arena.
type Hole struct {
	holes  *Holes
	extent freelist.Interval
	low    Spot
}

// Spot is a place for the request. The zero Spot is the top of the arena.
type Spot struct {
	spot  freelist.Spot
	turn  int64
	whole bool
}

// Offset returns where the hole starts in the arena.
func (h Hole) Offset() units.Bytes { return h.extent.Offset }

// Size returns the length of the hole.
func (h Hole) Size() units.Bytes { return h.extent.Size }

// Neighbours returns the slots of the blocks on either side, or -1 where there is none.
func (h Hole) Neighbours() (below, above model.Slot) {
	if h.holes == nil {
		return -1, -1
	}
	return h.holes.list.Neighbours(h.low.spot)
}

// Low puts the block at the low end of the hole, and leaves the rest free.
func (h Hole) Low() Spot { return h.low }

// High puts the block at the high end of the hole, and leaves the rest free.
func (h Hole) High() Spot {
	high := h.low
	if h.holes != nil {
		high.spot = h.holes.list.Raise(high.spot, h.holes.shape.Size, h.holes.shape.Alignment)
	}
	return high
}

// Whole is Low without a split: the block also holds the rest of the hole.
func (h Hole) Whole() Spot {
	whole := h.low
	whole.whole = h.holes != nil
	return whole
}
