package mover

import (
	"cmp"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies/defrag"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// roster lists the live blocks in order of offset, so that a pass need not visit them all. It is a
// B+ tree whose nodes sum up the blocks and the gaps under them.
//
// A change to a block is only noted, in constant time. The tree is out of date until sync, which
// enters k changes in O(k log n) time and rewrites each node once.
type roster struct {
	// roomIn returns the largest block that a gap could take.
	roomIn func(freelist.Interval) units.Bytes
	root   node
	bySlot []rosterEntry
	// changed are the slots whose entries are stale, and gone the offsets that the tree must drop.
	changed []model.Slot
	gone    []units.Bytes
	added   []defrag.Move
}

// rosterEntry is a slot's block, whose Size is 0 if it has none.
type rosterEntry struct {
	defrag.Block
	stale bool
}

// The most blocks in a leaf, and the most children of a branch.
const leafBlocks, branchChildren = 32, 16

// node has either blocks or children. Only the root is ever empty.
type node struct {
	// start and end enclose the blocks, and room is the most that a gap between them could take.
	start, end, room units.Bytes
	bytes            units.Bytes
	pins             int
	// smallest and oldest are the least Size and LastUse of the blocks that are not pinned.
	smallest units.Bytes
	oldest   units.Nanos

	blocks   []defrag.Block
	children []node
}

// edit returns a slot's block, for the caller to change.
func (r *roster) edit(slot model.Slot) *defrag.Block {
	e := slots.At(&r.bySlot, slot)
	if !e.stale {
		e.stale, r.changed = true, append(r.changed, slot)
		if e.Size > 0 {
			r.gone = append(r.gone, e.Offset)
		}
	}
	return &e.Block
}

// sync brings the tree up to date. It returns the blocks that it entered, from the lowest up, in a
// slice that is good until the next call.
func (r *roster) sync() []defrag.Move {
	r.added = r.added[:0]
	for _, slot := range r.changed {
		e := &r.bySlot[slot]
		if e.stale = false; e.Size > 0 {
			r.added = append(r.added, defrag.Move{Slot: slot, To: e.Offset})
		}
	}
	slices.Sort(r.gone)
	slices.SortFunc(r.added, func(a, b defrag.Move) int { return cmp.Compare(a.To, b.To) })
	r.update(r.gone, r.added)
	r.changed, r.gone = r.changed[:0], r.gone[:0]
	return r.added
}

// hold lists a block at a second place too, as pinned, until the next sync.
func (r *roster) hold(copied defrag.Move) {
	r.update(nil, []defrag.Move{copied})
	r.gone = append(r.gone, copied.To)
}

// update drops and enters blocks, both given in rising order.
func (r *roster) update(gone []units.Bytes, added []defrag.Move) {
	r.updateUnder(&r.root, gone, added)
	for len(r.root.blocks) > leafBlocks || len(r.root.children) > branchChildren {
		r.root = r.newNode(nil, r.recut(r.root))
	}
	for len(r.root.children) == 1 {
		r.root = r.root.children[0]
	}
}

// updateUnder may leave n too full or too empty, which its parent mends.
func (r *roster) updateUnder(n *node, gone []units.Bytes, added []defrag.Move) {
	if len(n.children) == 0 {
		n.blocks = r.merge(without(n.blocks, gone), added)
	}
	for i := range n.children {
		limit, g, a := units.Bytes(math.MaxInt64), 0, 0
		if i+1 < len(n.children) {
			limit = n.children[i+1].start
		}
		for g < len(gone) && gone[g] < limit {
			g++
		}
		for a < len(added) && added[a].To < limit {
			a++
		}
		if g+a > 0 {
			r.updateUnder(&n.children[i], gone[:g], added[:a])
			gone, added = gone[g:], added[a:]
		}
	}
	for i := 0; i < len(n.children); i++ {
		if !n.children[i].balanced() {
			from := max(i-1, 0)
			to := min(from+2, len(n.children))
			parts := r.recut(n.children[from:to]...)
			n.children, i = slices.Replace(n.children, from, to, parts...), from+len(parts)-1
		}
	}
	r.sumUp(n)
}

func without(blocks []defrag.Block, gone []units.Bytes) []defrag.Block {
	kept := 0
	for i := range blocks {
		if len(gone) > 0 && gone[0] == blocks[i].Offset {
			gone = gone[1:]
			continue
		}
		if kept < i {
			blocks[kept] = blocks[i]
		}
		kept++
	}
	return blocks[:kept]
}

func (r *roster) merge(blocks []defrag.Block, added []defrag.Move) []defrag.Block {
	old := len(blocks)
	blocks = slices.Grow(blocks, len(added))[:old+len(added)]
	for i, move := range slices.Backward(added) {
		for ; old > 0 && blocks[old-1].Offset > move.To; old-- {
			blocks[old+i] = blocks[old-1]
		}
		b := &blocks[old+i]
		if *b = r.bySlot[move.Slot].Block; b.Offset != move.To {
			b.Offset, b.Pinned = move.To, true // from hold
		}
	}
	return blocks
}

func (n *node) balanced() bool {
	blocks, children := len(n.blocks), len(n.children)
	return blocks > leafBlocks/4 && blocks <= leafBlocks || children > branchChildren/4 && children <= branchChildren
}

// recut shares out the contents of some neighbours evenly among new nodes.
func (r *roster) recut(old ...node) (parts []node) {
	var all node
	for _, n := range old {
		all.blocks, all.children = append(all.blocks, n.blocks...), append(all.children, n.children...)
	}
	for blocks := range slices.Chunk(all.blocks, evenShare(len(all.blocks), leafBlocks)) {
		parts = append(parts, r.newNode(append(make([]defrag.Block, 0, leafBlocks), blocks...), nil))
	}
	for children := range slices.Chunk(all.children, evenShare(len(all.children), branchChildren)) {
		parts = append(parts, r.newNode(nil, children))
	}
	return parts
}

// evenShare returns the length of the parts when items are cut into the fewest that are below most.
func evenShare(items, most int) int { return items/(items/most+1) + 1 }

func (r *roster) newNode(blocks []defrag.Block, children []node) node {
	n := node{blocks: blocks, children: children}
	r.sumUp(&n)
	return n
}

func (r *roster) sumUp(n *node) {
	*n = node{blocks: n.blocks, children: n.children, smallest: math.MaxInt64, oldest: math.MaxInt64}
	for i := range n.blocks {
		b := &n.blocks[i]
		r.extend(n, b.Offset, b.Offset+b.Size)
		if n.bytes += b.Size; b.Pinned {
			n.pins++
		} else {
			n.smallest, n.oldest = min(n.smallest, b.Size), min(n.oldest, b.LastUse)
		}
	}
	for i := range n.children {
		c := &n.children[i]
		r.extend(n, c.start, c.end)
		n.room, n.bytes, n.pins = max(n.room, c.room), n.bytes+c.bytes, n.pins+c.pins
		n.smallest, n.oldest = min(n.smallest, c.smallest), min(n.oldest, c.oldest)
	}
}

func (r *roster) extend(n *node, start, end units.Bytes) {
	if n.end == 0 {
		n.start = start
	} else {
		n.room = r.moreRoom(n.room, between(n.end, start))
	}
	n.end = end
}

// moreRoom returns the greater of some room and a gap's.
func (r *roster) moreRoom(room units.Bytes, gap freelist.Interval) units.Bytes {
	if gap.Size <= room {
		return room
	}
	return max(room, r.roomIn(gap))
}

func between(from, to units.Bytes) freelist.Interval {
	return freelist.Interval{Offset: from, Size: to - from}
}
