package blockindex

import (
	"math"
	"math/bits"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/units"
)

// ByAddress is a set of entries for exact first fit. Their keys are their addresses, which must be
// distinct and below 1<<60 - 1. The zero value is empty.
//
// It is a B+ tree in which each branch knows a bound on the sizes under each of its children. A
// bound is left too high when an entry shrinks or goes, since the entry is often soon back; the
// search that it misleads corrects it. So an operation takes amortised O(log n) time. The entries
// within a leaf are in no order: they stay where they are put, and a scan of them has no branch
// to mispredict.
type ByAddress struct {
	leaves   table[leaf]
	branches table[branch]
	// places maps a Handle to leaf*width + cell.
	places table[int32]
	root   int32 // a branch, or 0 before the first insertion
	recent int32 // the leaf last changed, where the next key often belongs
}

const (
	cellBits = 4
	// width is the most entries in a leaf, and the most children of a branch.
	width    = 1 << cellBits
	fullLeaf = 1<<width - 1
	noRank   = math.MaxUint64
	// keptLeaves is how many leaves stay even when empty, so that a program which fills and
	// empties its pool step after step does not split them anew each time.
	keptLeaves = 64
)

type leaf struct {
	uplink
	used uint32 // a bit for each cell
	// Every key from low to high belongs in this leaf. Others may too.
	low, high uint64
	sizes     [width]units.Bytes // 0 in a cell that is not used
	ranks     [width]uint64      // key*width + cell
	values    [width]chunks.ID
	handles   [width]Handle
}

// Find returns the value of the entry with the lowest key among those whose size is at least
// size, which must be above 0. It returns chunks.None if there is none.
func (x *ByAddress) Find(size units.Bytes) chunks.ID {
	for id := x.root; id != 0; {
		b := &x.branches.items[id]
		if id = b.firstHolding(size); id == 0 || !b.overLeaves {
			continue
		}
		l := &x.leaves.items[id]
		if first := l.firstRank(size); first != noRank {
			return l.values[first%width]
		}
		x.lower(l.uplink, greatestOf(&l.sizes))
		id = x.root
	}
	return chunks.None
}

// Insert adds an entry, whose size must be above 0.
func (x *ByAddress) Insert(size units.Bytes, key uint64, value chunks.ID) Handle {
	id := x.recent
	if id == 0 || !x.leaves.items[id].covers(key) {
		id = x.leafFor(key)
	}
	if x.leaves.items[id].used == fullLeaf {
		x.splitLeaf(id)
		id = x.leafFor(key)
	}
	x.recent = id
	h := Handle(x.places.take())
	x.put(id, h, size, key, value)
	x.raise(x.leaves.items[id].uplink, size)
	return h
}

// Replace removes an entry and inserts another. It is quickest if their keys are close.
func (x *ByAddress) Replace(h Handle, size units.Bytes, key uint64, value chunks.ID) Handle {
	place := x.places.items[h]
	l, cell := &x.leaves.items[place>>cellBits], place&(width-1)
	if !l.covers(key) {
		x.Remove(h)
		return x.Insert(size, key, value)
	}
	x.recent = place >> cellBits
	l.sizes[cell], l.ranks[cell], l.values[cell] = size, key<<cellBits|uint64(cell), value
	x.raise(l.uplink, size)
	return h
}

// Remove deletes an entry.
func (x *ByAddress) Remove(h Handle) {
	place := x.places.items[h]
	x.places.give(int32(h))
	l, cell := &x.leaves.items[place>>cellBits], place&(width-1)
	l.sizes[cell] = 0
	l.used &^= 1 << cell
	if l.used == 0 && x.leaves.taken() > keptLeaves {
		x.lower(l.uplink, 0)
		x.detach(l.uplink)
		x.leaves.give(place >> cellBits)
		x.recent = 0
	}
}

// Clear deletes every entry, and keeps the index's memory.
func (x *ByAddress) Clear() {
	*x = ByAddress{leaves: x.leaves.emptied(), branches: x.branches.emptied(), places: x.places.emptied()}
}

// firstRank returns the lowest rank among the entries of at least size, or noRank.
func (l *leaf) firstRank(size units.Bytes) uint64 {
	rank := func(cell int) uint64 { return l.ranks[cell] | uint64((l.sizes[cell]-size)>>63) }
	return min(min(rank(0), rank(1), rank(2), rank(3)), min(rank(4), rank(5), rank(6), rank(7)),
		min(rank(8), rank(9), rank(10), rank(11)), min(rank(12), rank(13), rank(14), rank(15)))
}

func (l *leaf) covers(key uint64) bool { return l.low <= key && key <= l.high }

// put writes an entry into a leaf that has room.
func (x *ByAddress) put(id int32, h Handle, size units.Bytes, key uint64, value chunks.ID) {
	l := &x.leaves.items[id]
	cell := bits.TrailingZeros32(^l.used) & (width - 1)
	l.used |= 1 << cell
	l.low, l.high = min(l.low, key), max(l.high, key)
	l.sizes[cell], l.ranks[cell], l.values[cell], l.handles[cell] = size, key<<cellBits|uint64(cell), value, h
	x.places.items[h] = id<<cellBits | int32(cell)
}

// Prefetch loads an entry, if there is such a one.
func (x *ByAddress) Prefetch(h Handle) prefetch.Sum {
	if h == None || int(h) >= len(x.places.items) {
		return 0
	}
	place := x.places.items[h]
	l, cell := &x.leaves.items[place>>cellBits], place&(width-1)
	return prefetch.Sum(l.low + l.ranks[cell] + uint64(l.sizes[cell]) + uint64(l.values[cell]))
}
