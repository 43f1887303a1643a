// Package freelist keeps the layout of one arena: blocks, the holes between them, and the open
// space above the top. An Index chooses among the holes, and the open space is the last resort, so
// a layout never depends on how far the arena could grow.
//
// Invariants: chunks cover the offsets from 0 without gaps, and the last is the open space; exactly
// the holes are in the index; unless Rules.NoMerge is set, both neighbours of a hole are blocks.
// Find, Take and Release make a constant number of calls to the index.
package freelist

import (
	"cmp"
	"iter"
	"math"

	"github.com/allocsim/allocsim/internal/blockindex"
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Rules are what holds for every layout of an arena.
type Rules struct {
	// Span is the distance between the boundaries of the arena's address ranges, which no block may
	// cross. End is the most that the arena can grow to; boundaries above it are ignored.
	Span, End units.Bytes
	// NoMerge leaves a freed block a hole of its own.
	NoMerge bool
}

// List is the layout of an arena.
type List struct {
	rules     Rules
	index     Index
	chunks    chunks.Table[use]
	open      chunks.ID
	top       units.Bytes
	holeBytes units.Bytes
	loose     *newHoles // the index, under NoMerge
}

type use struct {
	entry blockindex.Handle // None unless the chunk is a hole
	slot  model.Slot        // of a block
}

// Interval is a block or a hole.
type Interval struct {
	Offset, Size units.Bytes
}

// End returns the first offset after the interval.
func (r Interval) End() units.Bytes { return r.Offset + r.Size }

// Spot is a place for a block. It is good until the list next changes.
type Spot struct {
	Offset units.Bytes
	chunk  chunks.ID
}

// New returns an empty list, which takes over an empty index.
func New(index Index, rules Rules) *List {
	l := &List{rules: rules, index: index}
	if rules.NoMerge {
		l.loose = &newHoles{Index: index}
		l.index = l.loose
	}
	l.open = l.chunks.Add(units.Extent{Size: math.MaxInt64}, use{})
	return l
}

// Top returns the offset at which the open space begins.
func (l *List) Top() units.Bytes { return l.top }

// HoleBytes returns the free bytes below the top.
func (l *List) HoleBytes() units.Bytes { return l.holeBytes }

// Interval returns where a block lies.
func (l *List) Interval(id chunks.ID) Interval {
	c := l.chunks.At(id)
	return Interval{Offset: units.Bytes(c.Address), Size: c.Size}
}

// Hole returns the hole in which a spot lies, or the open space.
func (l *List) Hole(s Spot) Interval { return l.Interval(s.chunk) }

// avoidBoundaries raises an aligned offset until a block there crosses no range boundary.
func (l *List) avoidBoundaries(offset, size, alignment units.Bytes) units.Bytes {
	for span := l.rules.Span; offset+size > span && offset+size <= l.rules.End && offset%span+size > span; {
		offset = (offset + 1).RoundUp(span).RoundUp(alignment)
	}
	return offset
}

// FirstPlace returns the lowest offset, from a given one up, at which the rules let a block lie.
func (l *List) FirstPlace(from, size, alignment units.Bytes) units.Bytes {
	return l.avoidBoundaries(from.RoundUp(alignment), size, alignment)
}

// LowIn returns the lowest spot for a block in a hole, and whether the block fits there.
func (l *List) LowIn(id chunks.ID, size, alignment units.Bytes) (_ Spot, fits bool) {
	hole := l.Interval(id)
	offset := l.FirstPlace(hole.Offset, size, alignment)
	return Spot{Offset: offset, chunk: id}, offset+size <= hole.End()
}

// Raise returns the highest spot for a block in the hole of a spot that fits it.
func (l *List) Raise(s Spot, size, alignment units.Bytes) Spot {
	for end := l.Hole(s).End(); end-size > s.Offset; end = (end - 1).RoundDown(l.rules.Span) {
		if offset := (end - size).RoundDown(alignment); l.FirstPlace(offset, size, alignment) == offset {
			return Spot{Offset: offset, chunk: s.chunk}
		}
	}
	return s
}

// IsFree reports whether size bytes from a spot on are free.
func (l *List) IsFree(s Spot, size units.Bytes) bool {
	return s.chunk == l.open || l.isHole(s.chunk) && s.Offset+size <= l.Hole(s).End()
}

// Neighbours returns the slots of the blocks around a spot's hole; below is -1 at offset 0. Holes must merge.
func (l *List) Neighbours(s Spot) (below, above model.Slot) {
	c := l.chunks.At(s.chunk)
	if below = -1; c.Prev != chunks.None {
		below = l.chunks.At(c.Prev).Data.slot
	}
	return below, l.chunks.At(c.Next).Data.slot
}

// closeTries bounds the holes tried that may be too small once aligned, so that Find never scans.
const closeTries = 4

// Find returns the spot that the index chooses for a block, or else one in the open space.
func (l *List) Find(size, alignment units.Bytes) Spot {
	for want, tries := size, 1; ; tries++ {
		id := l.index.Find(want)
		if id == chunks.None {
			id = l.open
		}
		hole := l.Interval(id)
		offset := hole.Offset.RoundUp(alignment)
		if offset+size > l.rules.Span {
			offset = l.avoidBoundaries(offset, size, alignment)
		}
		if offset+size <= hole.End() {
			return Spot{Offset: offset, chunk: id}
		}
		want = NextTry(hole, size, alignment, tries)
	}
}

// NextTry returns the size of hole to look for after some tries, the last of them at a hole that the block did not fit.
func NextTry(hole Interval, size, alignment units.Bytes, tries int) units.Bytes {
	if tries < closeTries {
		return hole.Size + 1
	}
	return max(hole.Size+1, size+alignment)
}

// Above returns the spot at an offset that is not below the top.
func (l *List) Above(offset units.Bytes) Spot { return Spot{Offset: offset, chunk: l.open} }

// SpotAt returns the spot at a free offset. It walks down to it from a block above, or from the
// top if that is None.
func (l *List) SpotAt(offset units.Bytes, above chunks.ID) Spot {
	id := cmp.Or(above, l.open)
	for l.Interval(id).Offset > offset {
		id = l.chunks.At(id).Prev
	}
	return Spot{Offset: offset, chunk: id}
}

// Take puts a block at a spot. What is left on either side becomes a hole.
func (l *List) Take(s Spot, size units.Bytes, slot model.Slot) chunks.ID {
	id := s.chunk
	c := l.chunks.At(id)
	entry, from := c.Data.entry, units.Bytes(c.Address)
	remainder := from + c.Size - s.Offset - size
	if s.Offset > from {
		id = l.chunks.Split(id, s.Offset-from)
		l.indexHole(s.chunk, entry)
		entry, c = blockindex.None, l.chunks.At(id)
	}
	c.Data = use{slot: slot}
	if s.chunk == l.open {
		l.holeBytes += s.Offset - from
		l.open, l.top = l.chunks.Split(id, size), s.Offset+size
		return id
	}
	l.holeBytes -= size
	if remainder > 0 {
		l.indexHole(l.chunks.Split(id, size), entry)
	} else if entry != blockindex.None {
		l.index.Remove(entry)
	}
	return id
}

// Fill is Take for bytes that only Clear will free, in a list whose holes merge. At the top they
// lengthen the highest block, so blocks that touch cost nothing to keep.
func (l *List) Fill(s Spot, size units.Bytes) {
	if s.Offset != l.top || l.top == 0 {
		l.Take(s, size, 0)
		return
	}
	open := l.chunks.At(l.open)
	l.chunks.At(open.Prev).Size += size
	open.Address, open.Size, l.top = open.Address.Add(size), open.Size-size, l.top+size
}

// Release frees a block, and returns the hole or the open space that it is now part of.
func (l *List) Release(id chunks.ID) Interval {
	c := l.chunks.At(id)
	l.holeBytes += c.Size
	if l.rules.NoMerge {
		return l.indexHole(id, blockindex.None)
	}
	entry := l.chunks.At(c.Prev).Data.entry
	if entry != blockindex.None {
		id = c.Prev
		l.chunks.Merge(id)
		c = l.chunks.At(id)
	}
	if c.Next == l.open {
		return l.joinOpen(id)
	}
	if above := l.chunks.At(c.Next).Data.entry; above != blockindex.None {
		l.chunks.Merge(id)
		if entry == blockindex.None {
			entry = above
		} else {
			l.index.Remove(above)
		}
	}
	return l.indexHole(id, entry)
}

// LowerTop joins the holes just below the top to the open space. Only NoMerge leaves any there.
func (l *List) LowerTop() {
	for {
		below := l.chunks.At(l.open).Prev
		if !l.isHole(below) {
			return
		}
		l.joinOpen(below)
	}
}

// MergeHoles joins the holes that touch, which only NoMerge leaves. It visits the holes that were
// made since its last call.
func (l *List) MergeHoles() {
	if !l.rules.NoMerge {
		return
	}
	l.LowerTop()
	for _, id := range l.loose.drain() {
		if !l.isHole(id) {
			continue
		}
		for l.isHole(l.chunks.At(id).Prev) {
			id = l.chunks.At(id).Prev
		}
		c := l.chunks.At(id)
		for l.isHole(c.Next) {
			above := &l.chunks.At(c.Next).Data
			l.index.Remove(above.entry)
			above.entry = blockindex.None // It may come later in this loop.
			l.chunks.Merge(id)
		}
		c.Data.entry = l.loose.Index.Replace(c.Data.entry, c.Size, uint64(c.Address), id)
	}
}

func (l *List) isHole(id chunks.ID) bool { return l.chunks.At(id).Data.entry != blockindex.None }

// Clear frees everything, in constant time. The index must be a Lowest, and holes must merge.
func (l *List) Clear() {
	l.index.(Lowest).Clear()
	l.chunks.Clear()
	*l = List{rules: l.rules, index: l.index, chunks: l.chunks}
	l.open = l.chunks.Add(units.Extent{Size: math.MaxInt64}, use{})
}

// Holes yields the holes from the top down.
func (l *List) Holes() iter.Seq[Interval] {
	return func(yield func(Interval) bool) {
		for id := l.chunks.At(l.open).Prev; id != chunks.None; id = l.chunks.At(id).Prev {
			if l.isHole(id) && !yield(l.Interval(id)) {
				return
			}
		}
	}
}

// indexHole makes a chunk a hole. It takes over the entry of a hole that it overlaps, if one is given.
func (l *List) indexHole(id chunks.ID, entry blockindex.Handle) Interval {
	c := l.chunks.At(id)
	if entry == blockindex.None {
		c.Data.entry = l.index.Insert(c.Size, uint64(c.Address), id)
	} else {
		c.Data.entry = l.index.Replace(entry, c.Size, uint64(c.Address), id)
	}
	return Interval{Offset: units.Bytes(c.Address), Size: c.Size}
}

// joinOpen makes the chunk below the open space, whose bytes count as a hole's, part of it.
func (l *List) joinOpen(id chunks.ID) Interval {
	c := l.chunks.At(id)
	if c.Data.entry != blockindex.None {
		l.index.Remove(c.Data.entry)
	}
	l.holeBytes -= c.Size
	l.chunks.Merge(id)
	c.Data, l.open, l.top = use{}, id, units.Bytes(c.Address)
	return Interval{Offset: l.top, Size: c.Size}
}

// Prefetch loads what Release will touch for the blocks of some slots.
func (l *List) Prefetch(bySlot []chunks.ID, frees prefetch.Frees) prefetch.Sum {
	return l.chunks.Prefetch(bySlot, frees, func(_, neighbour *use) prefetch.Sum { return l.index.Prefetch(neighbour.entry) })
}
