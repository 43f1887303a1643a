package driver

import (
	"github.com/allocsim/allocsim/internal/blockindex"
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/units"
)

// reservationGranule is the unit in which NVIDIA's driver takes addresses from the operating system.
const reservationGranule = 32 * units.MiB

// layout chooses addresses as NVIDIA's driver does on Linux. Allocators break ties by address, and
// near a limit one tie can decide whether a run completes.
//
// A region takes the lowest hole that fits within a reservation. Failing that, it starts a new
// reservation of whole granules, at the top of the highest gap that fits. A reservation ends with
// its last region.
type layout struct {
	granule units.Bytes
	// outer cuts the addresses into reservations and gaps, and inner each reservation into regions and holes.
	outer, inner layoutLevel
}

type layoutLevel struct {
	pieces chunks.Table[layoutPiece]
	free   blockindex.ByAddress
	// highestFirst reverses the order in which free pieces are tried.
	highestFirst bool
}

type layoutPiece struct {
	entry blockindex.Handle // None unless the piece is free
	// reservation is the outer piece that an inner one lies in.
	reservation chunks.ID
}

func (p *layoutPiece) free() bool { return p.entry != blockindex.None }

// newLayout manages the addresses below top, which is at most firstAddress.
func newLayout(top units.Address, page units.Bytes) *layout {
	l := &layout{granule: reservationGranule.RoundUp(page), outer: layoutLevel{highestFirst: true}}
	if size := top.Sub(0).RoundDown(l.granule) - l.granule; size > 0 {
		l.outer.offer(l.outer.pieces.Add(units.Extent{Address: units.Address(l.granule), Size: size}, layoutPiece{}))
	}
	return l
}

// take returns a piece for give and its address, or chunks.None if there is no room.
func (l *layout) take(size units.Bytes) (chunks.ID, units.Address) {
	id := l.inner.claim(size)
	if id == chunks.None {
		reservation := l.reserve(size.RoundUp(l.granule))
		if reservation == chunks.None {
			return chunks.None, 0
		}
		id = l.inner.pieces.Add(l.outer.pieces.At(reservation).Extent(), layoutPiece{reservation: reservation})
	}
	if l.inner.pieces.At(id).Size > size {
		l.inner.offer(l.inner.pieces.Split(id, size))
	}
	return id, l.inner.pieces.At(id).Address
}

func (l *layout) reserve(size units.Bytes) chunks.ID {
	gap := l.outer.claim(size)
	if gap == chunks.None || l.outer.pieces.At(gap).Size == size {
		return gap
	}
	top := l.outer.pieces.Split(gap, l.outer.pieces.At(gap).Size-size)
	l.outer.offer(gap)
	return top
}

func (l *layout) give(id chunks.ID) {
	id = l.inner.join(id)
	if hole := l.inner.pieces.At(id); hole.Whole() {
		l.outer.offer(l.outer.join(hole.Data.reservation))
		l.inner.pieces.Remove(id)
	} else {
		l.inner.offer(id)
	}
}

// claim takes the first free piece that fits out of the index.
func (v *layoutLevel) claim(size units.Bytes) chunks.ID {
	id := v.free.Find(size)
	if id != chunks.None {
		v.withdraw(id)
	}
	return id
}

func (v *layoutLevel) offer(id chunks.ID) {
	piece := v.pieces.At(id)
	key := piece.Address
	if v.highestFirst {
		key = firstAddress - piece.End()
	}
	piece.Data.entry = v.free.Insert(piece.Size, uint64(key), id)
}

func (v *layoutLevel) withdraw(id chunks.ID) {
	piece := &v.pieces.At(id).Data
	v.free.Remove(piece.entry)
	piece.entry = blockindex.None
}

// join merges a piece with its free neighbours, and returns the whole, which is in no index.
func (v *layoutLevel) join(id chunks.ID) chunks.ID {
	if next := v.pieces.At(id).Next; v.pieces.At(next).Data.free() {
		v.withdraw(next)
		v.pieces.Merge(id)
	}
	if prev := v.pieces.At(id).Prev; v.pieces.At(prev).Data.free() {
		v.withdraw(prev)
		v.pieces.Merge(prev)
		return prev
	}
	return id
}
