package planner

import (
	"math"
	"math/bits"

	"github.com/tidwall/btree"

	"github.com/allocsim/allocsim/units"
)

// maxShelfVisits bounds the hunt for a longer item once one that fits is known.
const maxShelfVisits = 256

// ledge is a stretch of the skyline: sections whose placed items end at one height.
type ledge struct {
	first, end  int
	height      units.Bytes
	left, right *ledge
}

// skyline is the ledges, linked in time and ordered by height. Neighbours differ in height.
type skyline struct{ byHeight *btree.BTreeG[*ledge] }

// layOut fills the arena from the bottom: it puts the longest item that fits on the lowest ledge,
// or gives the ledge up if none does. It takes O(n log n) time whatever the number of live items,
// so every problem gets a plan.
func layOut(items []item) []units.Bytes {
	offsets := make([]units.Bytes, len(items))
	waiting := newShelf(items)
	sky := skyline{btree.NewBTreeGOptions(func(a, b *ledge) bool {
		return a.height < b.height || a.height == b.height && a.first < b.first
	}, btree.Options{NoLocks: true})}
	sky.byHeight.Set(&ledge{end: sectionCount(items)})
	for left := len(items); left > 0; {
		low, _ := sky.byHeight.PopMin()
		i := waiting.takeLongest(low.first, low.end)
		if i < 0 {
			sky.raise(low, low.lowerWall())
			continue
		}
		offsets[i] = low.height.RoundUp(items[i].alignment)
		sky.narrow(low, items[i].first, items[i].end)
		sky.raise(low, offsets[i]+items[i].size)
		left--
	}
	return offsets
}

func (l *ledge) lowerWall() units.Bytes {
	wall := units.Bytes(math.MaxInt64)
	if l.left != nil {
		wall = l.left.height
	}
	if l.right != nil {
		wall = min(wall, l.right.height)
	}
	return wall
}

func link(left, right *ledge) {
	if left != nil {
		left.right = right
	}
	if right != nil {
		right.left = left
	}
}

// narrow cuts l, which is out of the order, down to the given sections; the rest become ledges.
func (s skyline) narrow(l *ledge, first, end int) {
	if l.first < first {
		before := &ledge{first: l.first, end: first, height: l.height}
		link(l.left, before)
		link(before, l)
		s.byHeight.Set(before)
	}
	if end < l.end {
		after := &ledge{first: end, end: l.end, height: l.height}
		link(after, l.right)
		link(l, after)
		s.byHeight.Set(after)
	}
	l.first, l.end = first, end
}

// raise puts l back into the order at a new height, joined with neighbours of that height.
func (s skyline) raise(l *ledge, height units.Bytes) {
	l.height = height
	if left := l.left; left != nil && left.height == height {
		s.byHeight.Delete(left)
		l.first = left.first
		link(left.left, l)
	}
	if right := l.right; right != nil && right.height == height {
		s.byHeight.Delete(right)
		l.end = right.end
		link(l, right.right)
	}
	s.byHeight.Set(l)
}

// shelf holds the items that wait for a place, as the leaves of a complete binary tree.
type shelf struct {
	items  []item
	nodes  []shelfNode
	leaves int
}

// shelfNode sums up the waiting items below it.
type shelfNode struct{ earliestEnd, longest int32 }

var emptyShelf = shelfNode{earliestEnd: math.MaxInt32}

// shelfQuery is a hunt for the longest item within the sections from first to end.
type shelfQuery struct{ first, end, best, length, visits int }

func newShelf(items []item) *shelf {
	s := &shelf{items: items, leaves: 1 << bits.Len(uint(len(items)-1))}
	s.nodes = make([]shelfNode, 2*s.leaves)
	for i := range s.leaves {
		s.nodes[s.leaves+i] = emptyShelf
		if i < len(items) {
			s.nodes[s.leaves+i] = shelfNode{earliestEnd: int32(items[i].end), longest: int32(items[i].length())}
		}
	}
	for node := s.leaves - 1; node > 0; node-- {
		s.sumUp(node)
	}
	return s
}

func (s *shelf) sumUp(node int) {
	a, b := s.nodes[2*node], s.nodes[2*node+1]
	s.nodes[node] = shelfNode{earliestEnd: min(a.earliestEnd, b.earliestEnd), longest: max(a.longest, b.longest)}
}

// takeLongest removes and returns a longest item within the sections, or -1 if there is none.
func (s *shelf) takeLongest(first, end int) int {
	q := shelfQuery{first: first, end: end, best: -1}
	s.hunt(&q, 1, 0, s.leaves)
	if q.best >= 0 {
		s.nodes[s.leaves+q.best] = emptyShelf
		for node := (s.leaves + q.best) / 2; node > 0; node /= 2 {
			s.sumUp(node)
		}
	}
	return q.best
}

// hunt visits a node, whose leaves are the items from low up to high.
func (s *shelf) hunt(q *shelfQuery, node, low, high int) {
	n := s.nodes[node]
	if int(n.earliestEnd) > q.end || int(n.longest) <= q.length || q.visits > maxShelfVisits ||
		q.end-s.items[low].first <= q.length || s.items[min(high, len(s.items))-1].first < q.first {
		return
	}
	if q.best >= 0 {
		q.visits++
	}
	if node >= s.leaves {
		q.best, q.length = low, int(n.longest)
		return
	}
	middle := (low + high) / 2
	s.hunt(q, 2*node, low, middle)
	s.hunt(q, 2*node+1, middle, high)
}
