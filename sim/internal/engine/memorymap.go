package engine

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/allocsim/allocsim/sim/internal/driver"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// MemoryMap lists the pool and what occupies it, in address order, from the simulator's own
// records: fragmentation thus means the same for every policy, and none grades itself.
//
// An update sorts only what has changed since the last, so it is linear in the live blocks.
type MemoryMap struct {
	Fragmentation
	Segments []Segment

	pool                   []driver.Segment
	pieces, fresh, scratch []Piece
}

// Segment is a contiguous part of the pool, with the pieces that start in it.
type Segment struct {
	driver.Segment
	Pieces []Piece
}

// Piece is a block, one extent of a paged block, or the destination of a move.
type Piece struct {
	units.Extent
	Requested units.Bytes
	Slot      trace.Slot
}

// noSlot marks the destination of a move.
const noSlot trace.Slot = -1

// Fragmentation describes a memory map. A ratio is nil where there is nothing to divide by.
type Fragmentation struct {
	LargestFree        units.Bytes
	Internal, External *float64
}

// MemoryMap brings the map up to date and returns it. It is good until the next call.
func (e *Engine) MemoryMap() *MemoryMap {
	m := &e.memoryMap
	m.updatePieces(&e.blockTable, e.mover.copies)
	m.updateSegments(e.Driver)

	var largest, free, requested units.Bytes
	for _, segment := range m.Segments {
		at := segment.Address
		for _, p := range segment.Pieces {
			if p.Address > at {
				largest, free = max(largest, p.Address.Sub(at)), free+p.Address.Sub(at)
			}
			at, requested = max(at, p.End()), requested+p.Requested
		}
		if segment.End() > at {
			largest, free = max(largest, segment.End().Sub(at)), free+segment.End().Sub(at)
		}
	}
	m.LargestFree, m.Internal = largest, Ratio(float64(e.Held-requested), float64(e.Held))
	if m.External = Ratio(float64(free-largest), float64(free)); free == 0 && len(m.Segments) > 0 {
		m.External = new(0.0)
	}
	return m
}

func (m *MemoryMap) updatePieces(table *blockTable, copies []*backgroundCopy) {
	m.pieces = slices.DeleteFunc(m.pieces, func(p Piece) bool { return p.Slot == noSlot || !table.Blocks[p.Slot].listed })
	m.fresh = slices.Grow(m.fresh[:0], max(len(table.Blocks)-len(m.pieces), 0))
	for i := range table.Blocks {
		b, slot := &table.Blocks[i], trace.Slot(i)
		if !b.Resident() || b.listed {
			continue
		}
		b.listed = true
		if !b.paged {
			m.fresh = append(m.fresh, Piece{Extent: units.Extent{Address: b.Address, Size: b.Held}, Requested: b.Requested, Slot: slot})
			continue
		}
		left := b.Requested
		for _, extent := range table.extents[slot] {
			m.fresh = append(m.fresh, Piece{Extent: extent, Requested: min(left, extent.Size), Slot: slot})
			left -= min(left, extent.Size)
		}
	}
	for _, c := range copies {
		if c.done != nil {
			m.fresh = append(m.fresh, Piece{Extent: c.to, Slot: noSlot})
		}
	}
	m.sortFresh()
	m.mergeFresh()
}

// sortFresh sorts by address: many pieces by radix, over just the bits in which addresses differ.
func (m *MemoryMap) sortFresh() {
	const digitBits, digits = 11, 1 << 11
	if len(m.fresh) < digits {
		slices.SortFunc(m.fresh, func(a, b Piece) int { return cmp.Compare(a.Address, b.Address) })
		return
	}
	var differing uint64
	for i := range m.fresh {
		differing |= uint64(m.fresh[i].Address ^ m.fresh[0].Address)
	}
	m.scratch = slices.Grow(m.scratch[:0], len(m.fresh))[:len(m.fresh)]
	for shift := bits.TrailingZeros64(differing); shift < bits.Len64(differing); shift += digitBits {
		var starts [digits + 1]int32
		for i := range m.fresh {
			starts[m.fresh[i].Address>>shift%digits+1]++
		}
		for digit := range digits {
			starts[digit+1] += starts[digit]
		}
		for i := range m.fresh {
			start := &starts[m.fresh[i].Address>>shift%digits]
			m.scratch[*start] = m.fresh[i]
			*start++
		}
		m.fresh, m.scratch = m.scratch, m.fresh
	}
}

// mergeFresh merges from the top down, in place.
func (m *MemoryMap) mergeFresh() {
	old, fresh := len(m.pieces)-1, len(m.fresh)-1
	m.pieces = append(m.pieces, m.fresh...)
	for to := len(m.pieces) - 1; fresh >= 0; to-- {
		if old >= 0 && m.pieces[old].Address > m.fresh[fresh].Address {
			m.pieces[to] = m.pieces[old]
			old--
		} else {
			m.pieces[to] = m.fresh[fresh]
			fresh--
		}
	}
}

func (m *MemoryMap) updateSegments(d *driver.Driver) {
	m.pool, m.Segments = d.AppendSegments(m.pool[:0]), m.Segments[:0]
	left := m.pieces
	for _, segment := range m.pool {
		for len(left) > 0 && left[0].Address < segment.Address {
			left = left[1:] // outside the pool: a fault that only the checker reports
		}
		n := 0
		for n < len(left) && left[n].Address < segment.End() {
			n++
		}
		m.Segments, left = append(m.Segments, Segment{Segment: segment, Pieces: left[:n]}), left[n:]
	}
}
