package blockindex

import (
	"math"
	"slices"

	"github.com/allocsim/allocsim/units"
)

// The branches of a ByAddress. A full node is split in half; only an empty one is ever dropped.

type branch struct {
	uplink
	count      int32
	overLeaves bool
	greatest   [width]units.Bytes // a bound for a leaf, the greatest of its own for a branch; 0 from count on
	// floors[i] is the lowest key that belongs under child i; the first child takes any lower one too.
	floors   [width]uint64
	children [width]int32
}

// uplink says which child of which branch a node is. The root's parent is 0.
type uplink struct{ parent, at int32 }

// firstHolding returns the first child that may have an entry of at least size, or 0.
func (b *branch) firstHolding(size units.Bytes) int32 {
	for i, greatest := range b.greatest[:b.count] {
		if greatest >= size {
			return b.children[i]
		}
	}
	return 0
}

func greatestOf(s *[width]units.Bytes) units.Bytes {
	return max(max(s[0], s[1], s[2], s[3]), max(s[4], s[5], s[6], s[7]), max(s[8], s[9], s[10], s[11]), max(s[12], s[13], s[14], s[15]))
}

func (x *ByAddress) leafFor(key uint64) int32 {
	if x.root == 0 {
		x.root = x.newBranch(true)
		x.attach(uplink{parent: x.root}, x.newLeaf(), 0, 0)
	}
	for id := x.root; ; {
		b := &x.branches.items[id]
		i := b.count - 1
		for i > 0 && b.floors[i&(width-1)] > key {
			i--
		}
		if id = b.children[i]; b.overLeaves {
			return id
		}
	}
}

func (x *ByAddress) greatestAt(link uplink) *units.Bytes {
	return &x.branches.items[link.parent].greatest[link.at&(width-1)]
}

// raise tells the branches above a node that it holds an entry of this size.
func (x *ByAddress) raise(link uplink, size units.Bytes) {
	for link.parent != 0 {
		b := &x.branches.items[link.parent]
		if b.greatest[link.at&(width-1)] >= size {
			return
		}
		b.greatest[link.at&(width-1)], link = size, b.uplink
	}
}

// lower tells the branches above a node that its greatest size is only this.
func (x *ByAddress) lower(link uplink, size units.Bytes) {
	for {
		b, old := &x.branches.items[link.parent], *x.greatestAt(link)
		*x.greatestAt(link) = size
		if link = b.uplink; link.parent == 0 || *x.greatestAt(link) > old {
			return
		}
		size = greatestOf(&b.greatest)
	}
}

func (x *ByAddress) newLeaf() int32 {
	id := x.leaves.take()
	x.leaves.items[id] = leaf{low: math.MaxUint64}
	return id
}

func (x *ByAddress) newBranch(overLeaves bool) int32 {
	id := x.branches.take()
	x.branches.items[id] = branch{overLeaves: overLeaves}
	return id
}

// splitLeaf moves the upper half of a full leaf to a new one.
func (x *ByAddress) splitLeaf(id int32) {
	x.lower(x.leaves.items[id].uplink, greatestOf(&x.leaves.items[id].sizes))
	x.makeRoomIn(x.leaves.items[id].parent)
	upper := x.newLeaf()
	l := &x.leaves.items[id]
	ranks := l.ranks
	slices.Sort(ranks[:])
	for _, rank := range ranks[width/2:] {
		cell := rank % width
		x.put(upper, l.handles[cell], l.sizes[cell], rank>>cellBits, l.values[cell])
		l.sizes[cell] = 0
		l.used &^= 1 << cell
	}
	u := &x.leaves.items[upper]
	u.high, l.high = l.high, u.low-1
	*x.greatestAt(l.uplink) = greatestOf(&l.sizes)
	x.attach(uplink{l.parent, l.at + 1}, upper, u.low, greatestOf(&u.sizes))
}

// makeRoomIn moves the upper half of a branch to a new one, if it is full.
func (x *ByAddress) makeRoomIn(id int32) {
	if x.branches.items[id].count < width {
		return
	}
	if id == x.root {
		x.root = x.newBranch(false)
		x.attach(uplink{parent: x.root}, id, 0, 0)
	}
	x.makeRoomIn(x.branches.items[id].parent)
	upper := x.newBranch(x.branches.items[id].overLeaves)
	b, u := &x.branches.items[id], &x.branches.items[upper]
	b.count = width / 2
	for i := b.count; i < width; i++ {
		x.attach(uplink{upper, u.count}, b.children[i], b.floors[i], b.greatest[i])
		b.greatest[i] = 0
	}
	*x.greatestAt(b.uplink) = greatestOf(&b.greatest)
	x.attach(uplink{b.parent, b.at + 1}, upper, u.floors[0], greatestOf(&u.greatest))
}

// attach inserts a child into a branch that has room.
func (x *ByAddress) attach(link uplink, child int32, floor uint64, greatest units.Bytes) {
	b := &x.branches.items[link.parent]
	for i := b.count; i > link.at; i-- {
		x.setChild(uplink{link.parent, i}, b.children[i-1], b.floors[i-1], b.greatest[i-1])
	}
	x.setChild(link, child, floor, greatest)
	b.count++
}

// detach takes an empty child from a branch, and drops the branch if it was the last.
func (x *ByAddress) detach(link uplink) {
	b := &x.branches.items[link.parent]
	b.count--
	for i := link.at; i < b.count; i++ {
		x.setChild(uplink{link.parent, i}, b.children[i+1], b.floors[i+1], b.greatest[i+1])
	}
	if b.greatest[b.count] = 0; b.count == 0 {
		x.detach(b.uplink)
		x.branches.give(link.parent)
	} else if link.parent == x.root && b.count == 1 && !b.overLeaves {
		x.root = b.children[0]
		x.branches.items[x.root].uplink = uplink{}
		x.branches.give(link.parent)
	}
}

func (x *ByAddress) setChild(link uplink, child int32, floor uint64, greatest units.Bytes) {
	b := &x.branches.items[link.parent]
	b.children[link.at], b.floors[link.at], b.greatest[link.at] = child, floor, greatest
	if b.overLeaves {
		x.leaves.items[child].uplink = link
	} else {
		x.branches.items[child].uplink = link
	}
}

// table numbers items from 1 and uses the numbers again.
type table[T any] struct {
	items []T
	spare []int32
}

func (t *table[T]) take() int32 {
	if last := len(t.spare) - 1; last >= 0 {
		id := t.spare[last]
		t.spare = t.spare[:last]
		return id
	}
	id := max(len(t.items), 1)
	t.items = append(t.items, make([]T, id+1-len(t.items))...)
	return int32(id)
}

func (t *table[T]) give(id int32) { t.spare = append(t.spare, id) }

func (t *table[T]) emptied() table[T] { return table[T]{items: t.items[:0], spare: t.spare[:0]} }

func (t *table[T]) taken() int { return len(t.items) - 1 - len(t.spare) }
