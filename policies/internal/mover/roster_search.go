package mover

import (
	"math"
	"sort"

	"github.com/allocsim/allocsim/policies/defrag"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/units"
)

// The searches of a roster, which must be in sync. A gap is the free bytes between a block and the one below.

// top returns the end of the highest block.
func (r *roster) top() units.Bytes { return r.root.end }

// above returns the lowest block that ends above an offset, or nil, in O(log n) time.
func (r *roster) above(offset units.Bytes) *defrag.Block {
	n := r.root
	if n.end <= offset {
		return nil
	}
	for len(n.children) > 0 {
		i := 0
		for n.children[i].end <= offset {
			i++
		}
		n = n.children[i]
	}
	return &n.blocks[sort.Search(len(n.blocks), func(i int) bool { return n.blocks[i].Offset+n.blocks[i].Size > offset })]
}

// firstGap returns the lowest gap, from an offset up, that has room for size bytes, or else the
// space above the top. It takes O(log n) time.
func (r *roster) firstGap(from, size units.Bytes) freelist.Interval {
	if gap, found := r.firstGapUnder(r.root, 0, from, size); found {
		return gap
	}
	return between(r.top(), math.MaxInt64)
}

// firstGapUnder searches a node and the gap below it, which starts at floor.
func (r *roster) firstGapUnder(n *node, floor, from, size units.Bytes) (_ freelist.Interval, found bool) {
	for i := range n.blocks {
		b := &n.blocks[i]
		if gap := between(floor, b.Offset); gap.Size >= size && floor >= from && r.roomIn(gap) >= size {
			return gap, true
		}
		floor = b.Offset + b.Size
	}
	for _, c := range n.children {
		if c.end > from && (c.room >= size || c.start-floor >= size) {
			if gap, found := r.firstGapUnder(c, floor, from, size); found {
				return gap, true
			}
		}
		floor = c.end
	}
	return freelist.Interval{}, false
}

// roomBelow returns the most room in a gap below an offset, in O(log n) time. It may count the
// gaps up to the end of that offset's leaf.
func (r *roster) roomBelow(offset units.Bytes) (room units.Bytes) {
	floor := units.Bytes(0)
	for n := r.root; ; {
		if n.start-floor > room {
			room = max(room, r.roomIn(between(floor, n.start)))
		}
		if len(n.children) == 0 || n.end <= offset {
			return max(room, n.room)
		}
		floor = n.start
		for _, n = range n.children {
			if n.end >= offset {
				break
			}
			if n.start-floor > room {
				room = max(room, r.roomIn(between(floor, n.start)))
			}
			room, floor = max(room, n.room), n.end
		}
	}
}

// totals describe the blocks below some point: where the last ends, their size, and how many are pinned.
type totals struct {
	end, bytes units.Bytes
	pins       int
}

func (t totals) free() units.Bytes { return t.end - t.bytes }

// leaf is a leaf's blocks, with the totals up to its end.
type leaf struct {
	blocks  []defrag.Block
	through totals
}

// cursor stands in the gap below a block, or above the top. It is good until the roster changes.
type cursor struct {
	below totals
	// The block is leaves[0].blocks[index]. Above the top there are no leaves.
	leaves []leaf
	index  int
}

// bottom returns a cursor below the lowest block. It visits each leaf.
func (r *roster) bottom() cursor {
	r.leaves = r.leaves[:0]
	r.listLeaves(r.root, totals{})
	return cursor{leaves: r.leaves}
}

func (r *roster) listLeaves(n *node, sum totals) totals {
	if len(n.blocks) > 0 {
		sum = totals{end: n.end, bytes: sum.bytes + n.bytes, pins: sum.pins + n.pins}
		r.leaves = append(r.leaves, leaf{blocks: n.blocks, through: sum})
	}
	for _, c := range n.children {
		sum = r.listLeaves(c, sum)
	}
	return sum
}

func (c *cursor) atTop() bool { return len(c.leaves) == 0 }

func (c *cursor) block() *defrag.Block { return &c.leaves[0].blocks[c.index] }

// ceiling returns where the cursor's gap ends; above the top, that is limit.
func (c *cursor) ceiling(limit units.Bytes) units.Bytes {
	if c.atTop() {
		return limit
	}
	return c.block().Offset
}

// step passes the block.
func (c *cursor) step() {
	b := c.block()
	if c.below.end, c.below.bytes = b.Offset+b.Size, c.below.bytes+b.Size; b.Pinned {
		c.below.pins++
	}
	if c.index++; c.index == len(c.leaves[0].blocks) {
		c.leaves, c.index = c.leaves[1:], 0
	}
}

// skipLeaf passes the rest of the block's leaf.
func (c *cursor) skipLeaf() { c.below, c.leaves, c.index = c.leaves[0].through, c.leaves[1:], 0 }
