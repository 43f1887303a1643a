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
	n := &r.root
	if n.end <= offset {
		return nil
	}
	for len(n.children) > 0 {
		i := 0
		for n.children[i].end <= offset {
			i++
		}
		n = &n.children[i]
	}
	return &n.blocks[sort.Search(len(n.blocks), func(i int) bool { return n.blocks[i].Offset+n.blocks[i].Size > offset })]
}

// leaves yields all the blocks from the lowest up, several at a time.
func (r *roster) leaves(yield func([]defrag.Block) bool) {
	for c := r.at(0); !c.atTop(); c.blocks = nil {
		if c.block(); !yield(c.blocks) {
			return
		}
	}
}

// firstGap returns the lowest gap, from an offset up, that has room for size bytes, or else the
// space above the top. It takes O(log n) time.
func (r *roster) firstGap(from, size units.Bytes) freelist.Interval {
	if gap, found := r.firstGapUnder(&r.root, 0, from, size); found {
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
	for i := range n.children {
		c := &n.children[i]
		if c.end > from && (c.room >= size || c.start-floor >= size) {
			if gap, found := r.firstGapUnder(c, floor, from, size); found {
				return gap, true
			}
		}
		floor = c.end
	}
	return freelist.Interval{}, false
}

// enclosing returns the lowest node that has all of a row of blocks, and the most room in a gap in or
// below that node. It takes O(log n) time.
func (r *roster) enclosing(row freelist.Interval) (_ *node, room units.Bytes) {
	n := &r.root
	for room = r.moreRoom(0, between(0, n.start)); len(n.children) > 0; {
		i := 0
		for ; n.children[i].end <= row.Offset; i++ {
			room = r.moreRoom(max(room, n.children[i].room), between(n.children[i].end, n.children[i+1].start))
		}
		if n.children[i].end < row.End() {
			break
		}
		n = &n.children[i]
	}
	return n, max(room, n.room)
}

// totals describe the blocks below some point: where the last ends, their size, and how many are pinned.
type totals struct {
	end, bytes units.Bytes
	pins       int
}

func (t totals) free() units.Bytes { return t.end - t.bytes }

// cursor stands in the gap below a block, or above the top. It goes up a part at a time: a block,
// or a whole node that it has not opened. It is good until the roster changes.
type cursor struct {
	below totals
	// blocks are the rest of the open leaf, and nodes what lies above that, the lowest last.
	blocks []defrag.Block
	nodes  []*node
}

// at returns a cursor in the gap that starts at floor, in O(log n) time.
func (r *roster) at(floor units.Bytes) *cursor {
	c := new(cursor)
	if r.top() > 0 {
		c.nodes = append(make([]*node, 0, 4*branchChildren), &r.root)
	}
	for c.below.end < floor {
		if c.through().end <= floor {
			c.pass()
		} else {
			c.open()
		}
	}
	return c
}

func (c *cursor) atTop() bool  { return len(c.blocks)+len(c.nodes) == 0 }
func (c *cursor) atNode() bool { return len(c.blocks) == 0 && len(c.nodes) > 0 }

// open replaces the next part, which must be a node, by its own parts.
func (c *cursor) open() {
	n := c.nodes[len(c.nodes)-1]
	c.blocks, c.nodes = n.blocks, c.nodes[:len(c.nodes)-1]
	for i := len(n.children) - 1; i >= 0; i-- {
		c.nodes = append(c.nodes, &n.children[i])
	}
}

// block opens nodes until the next part is a block, and returns that.
func (c *cursor) block() *defrag.Block {
	for len(c.blocks) == 0 {
		c.open()
	}
	return &c.blocks[0]
}

// ceiling returns where the cursor's gap ends; above the top, that is limit.
func (c *cursor) ceiling(limit units.Bytes) units.Bytes {
	if c.atTop() {
		return limit
	}
	return c.block().Offset
}

// through returns the totals up to the end of the next part.
func (c *cursor) through() totals {
	if len(c.blocks) == 0 {
		n := c.nodes[len(c.nodes)-1]
		return totals{end: n.end, bytes: c.below.bytes + n.bytes, pins: c.below.pins + n.pins}
	}
	b := &c.blocks[0]
	t := totals{end: b.Offset + b.Size, bytes: c.below.bytes + b.Size, pins: c.below.pins}
	if b.Pinned {
		t.pins++
	}
	return t
}

// pass goes past the next part.
func (c *cursor) pass() {
	if c.below = c.through(); len(c.blocks) > 0 {
		c.blocks = c.blocks[1:]
	} else {
		c.nodes = c.nodes[:len(c.nodes)-1]
	}
}

// cheapestRun finds the run of unpinned blocks with the fewest bytes whose gaps, with the one on
// either side, add up to size; the lowest among equals. It returns where its first gap starts, and
// its bytes: 0 and MaxInt64 if there is none.
//
// It opens only the nodes in which a cheaper run could start or end. So it takes time in proportion
// to the free bytes over size where they are spread thinly, and O(n) at worst.
func (r *roster) cheapestRun(size, limit units.Bytes) (floor, fewest units.Bytes) {
	fewest = math.MaxInt64
	for first, next := r.at(0), r.at(0); fewest > 0; {
		// The run from first ends at the lowest gap up to which this much is free.
		need := first.below.free() + size
		for !next.atTop() && next.through().free() < need {
			next.pass()
		}
		switch {
		// A run that starts anywhere in a node holds the blocks from its end up to next.
		case first.atNode() && (next.below.bytes-first.through().bytes >= fewest || next.below.pins > first.through().pins):
			first.pass()
		case next.atNode():
			next.open()
		case first.atNode():
			first.open()
		case next.atTop() && limit-next.below.bytes < need:
			return floor, fewest
		case first.atTop():
			return first.below.end, 0
		default:
			if bytes := next.below.bytes - first.below.bytes; bytes < fewest && next.below.pins == first.below.pins {
				floor, fewest = first.below.end, bytes
			}
			first.pass()
		}
	}
	return floor, fewest
}
