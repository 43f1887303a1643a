package sim

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/allocsim/allocsim/internal/driver"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// surveyor lists the pool and what occupies it, in address order, from the simulator's own
// records: fragmentation thus means the same for every policy, and none grades itself.
//
// It sorts only what has changed since the last survey, so a survey is linear in the live blocks.
type surveyor struct {
	runs          []driver.Run
	pieces, fresh []piece
	scratch       []piece
}

// piece is a block, one extent of a paged block, or the destination of a move.
type piece struct {
	units.Extent
	requested units.Bytes
	slot      trace.Slot
}

// noSlot marks the destination of a move.
const noSlot trace.Slot = -1

// fragmentation is the result of a survey. A ratio is nil where there is nothing to divide by.
type fragmentation struct {
	largestFree        units.Bytes
	internal, external *float64
}

func (r *replay) survey() fragmentation {
	s := &r.surveyor
	s.runs = r.driver.AppendRuns(s.runs[:0])
	s.update(&r.blockTable, r.mover.destinations())

	var f fragmentation
	var free, requested units.Bytes
	s.eachRun(func(run driver.Run, pieces []piece) {
		at := run.Address
		for _, p := range pieces {
			if p.Address > at {
				f.largestFree, free = max(f.largestFree, p.Address.Sub(at)), free+p.Address.Sub(at)
			}
			at, requested = max(at, p.End()), requested+p.requested
		}
		if run.End() > at {
			f.largestFree, free = max(f.largestFree, run.End().Sub(at)), free+run.End().Sub(at)
		}
	})
	f.internal = ratio(float64(r.held-requested), float64(r.held))
	if f.external = ratio(float64(free-f.largestFree), float64(free)); free == 0 && len(s.runs) > 0 {
		f.external = new(0.0)
	}
	return f
}

func (s *surveyor) update(table *blockTable, flights []*flight) {
	s.pieces = slices.DeleteFunc(s.pieces, func(p piece) bool { return p.slot == noSlot || !table.blocks[p.slot].surveyed })
	s.fresh = slices.Grow(s.fresh[:0], max(len(table.blocks)-len(s.pieces), 0))
	for i := range table.blocks {
		b, slot := &table.blocks[i], trace.Slot(i)
		if b.state == vacant || b.spilled || b.surveyed {
			continue
		}
		b.surveyed = true
		if !b.paged {
			s.fresh = append(s.fresh, piece{Extent: units.Extent{Address: b.address, Size: b.held}, requested: b.requested, slot: slot})
			continue
		}
		rest := b.requested
		for _, extent := range table.extents[slot] {
			s.fresh = append(s.fresh, piece{Extent: extent, requested: min(rest, extent.Size), slot: slot})
			rest -= min(rest, extent.Size)
		}
	}
	for _, f := range flights {
		s.fresh = append(s.fresh, piece{Extent: f.to, slot: noSlot})
	}
	s.sortFresh()
	s.mergeFresh()
}

// sortFresh sorts by address: many pieces by radix, over just the bits in which addresses differ.
func (s *surveyor) sortFresh() {
	const digitBits, digits = 11, 1 << 11
	if len(s.fresh) < digits {
		slices.SortFunc(s.fresh, func(a, b piece) int { return cmp.Compare(a.Address, b.Address) })
		return
	}
	var differing uint64
	for i := range s.fresh {
		differing |= uint64(s.fresh[i].Address ^ s.fresh[0].Address)
	}
	s.scratch = slices.Grow(s.scratch[:0], len(s.fresh))[:len(s.fresh)]
	for shift := bits.TrailingZeros64(differing); shift < bits.Len64(differing); shift += digitBits {
		var starts [digits + 1]int32
		for i := range s.fresh {
			starts[s.fresh[i].Address>>shift%digits+1]++
		}
		for digit := range digits {
			starts[digit+1] += starts[digit]
		}
		for i := range s.fresh {
			start := &starts[s.fresh[i].Address>>shift%digits]
			s.scratch[*start] = s.fresh[i]
			*start++
		}
		s.fresh, s.scratch = s.scratch, s.fresh
	}
}

// mergeFresh merges from the top down, in place.
func (s *surveyor) mergeFresh() {
	old, fresh := len(s.pieces)-1, len(s.fresh)-1
	s.pieces = append(s.pieces, s.fresh...)
	for to := len(s.pieces) - 1; fresh >= 0; to-- {
		if old >= 0 && s.pieces[old].Address > s.fresh[fresh].Address {
			s.pieces[to] = s.pieces[old]
			old--
		} else {
			s.pieces[to] = s.fresh[fresh]
			fresh--
		}
	}
}

// eachRun visits the runs of the last survey in address order, each with the pieces that start in it.
func (s *surveyor) eachRun(visit func(driver.Run, []piece)) {
	rest := s.pieces
	for _, run := range s.runs {
		for len(rest) > 0 && rest[0].Address < run.Address {
			rest = rest[1:] // outside the pool: a fault that only the checker reports
		}
		n := 0
		for n < len(rest) && rest[n].Address < run.End() {
			n++
		}
		visit(run, rest[:n])
		rest = rest[n:]
	}
}
