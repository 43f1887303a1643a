package planner

import (
	"math"
	"math/bits"

	"github.com/tidwall/btree"

	"github.com/allocsim/allocsim/units"
)

// maxVisits bounds the search for a longer item once one that fits is known.
const maxVisits = 256

// segment is a stretch of the skyline: sections whose placed items end at one height.
type segment struct {
	first, end  int
	height      units.Bytes
	left, right *segment
}

// skyline is the segments, linked in time and ordered by height. Neighbours differ in height.
type skyline struct{ byHeight *btree.BTreeG[*segment] }

// layOut fills the arena from the bottom: it puts the longest item that fits on the lowest segment,
// or raises it to a neighbour if none does. It takes O(n log n) time whatever the number of live items,
// so every problem gets a plan.
func layOut(items []item) []units.Bytes {
	offsets := make([]units.Bytes, len(items))
	waiting := newWaitingItems(items)
	sky := skyline{btree.NewBTreeGOptions(func(a, b *segment) bool {
		return a.height < b.height || a.height == b.height && a.first < b.first
	}, btree.Options{NoLocks: true})}
	sky.byHeight.Set(&segment{end: sectionCount(items)})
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

func (l *segment) lowerWall() units.Bytes {
	wall := units.Bytes(math.MaxInt64)
	if l.left != nil {
		wall = l.left.height
	}
	if l.right != nil {
		wall = min(wall, l.right.height)
	}
	return wall
}

func link(left, right *segment) {
	if left != nil {
		left.right = right
	}
	if right != nil {
		right.left = left
	}
}

// narrow cuts l, which is out of the order, down to the given sections; what is cut off
// becomes new segments.
func (s skyline) narrow(l *segment, first, end int) {
	if l.first < first {
		before := &segment{first: l.first, end: first, height: l.height}
		link(l.left, before)
		link(before, l)
		s.byHeight.Set(before)
	}
	if end < l.end {
		after := &segment{first: end, end: l.end, height: l.height}
		link(after, l.right)
		link(l, after)
		s.byHeight.Set(after)
	}
	l.first, l.end = first, end
}

// raise puts l back into the order at a new height, joined with neighbours of that height.
func (s skyline) raise(l *segment, height units.Bytes) {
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

// waitingItems holds the items that wait for a place, as the leaves of a complete binary tree.
type waitingItems struct {
	items  []item
	nodes  []waitingNode
	leaves int
}

// waitingNode sums up the waiting items below it.
type waitingNode struct{ earliestEnd, longest int32 }

var noneWaiting = waitingNode{earliestEnd: math.MaxInt32}

// waitingQuery is a search for the longest item within the sections from first to end.
type waitingQuery struct{ first, end, best, length, visits int }

func newWaitingItems(items []item) *waitingItems {
	s := &waitingItems{items: items, leaves: 1 << bits.Len(uint(len(items)-1))}
	s.nodes = make([]waitingNode, 2*s.leaves)
	for i := range s.leaves {
		s.nodes[s.leaves+i] = noneWaiting
		if i < len(items) {
			s.nodes[s.leaves+i] = waitingNode{earliestEnd: int32(items[i].end), longest: int32(items[i].length())}
		}
	}
	for node := s.leaves - 1; node > 0; node-- {
		s.sumUp(node)
	}
	return s
}

func (s *waitingItems) sumUp(node int) {
	a, b := s.nodes[2*node], s.nodes[2*node+1]
	s.nodes[node] = waitingNode{earliestEnd: min(a.earliestEnd, b.earliestEnd), longest: max(a.longest, b.longest)}
}

// takeLongest removes and returns a longest item within the sections, or -1 if there is none.
func (s *waitingItems) takeLongest(first, end int) int {
	q := waitingQuery{first: first, end: end, best: -1}
	s.search(&q, 1, 0, s.leaves)
	if q.best >= 0 {
		s.nodes[s.leaves+q.best] = noneWaiting
		for node := (s.leaves + q.best) / 2; node > 0; node /= 2 {
			s.sumUp(node)
		}
	}
	return q.best
}

// search visits a node, whose leaves are the items from low up to high.
func (s *waitingItems) search(q *waitingQuery, node, low, high int) {
	n := s.nodes[node]
	if int(n.earliestEnd) > q.end || int(n.longest) <= q.length || q.visits > maxVisits ||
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
	s.search(q, 2*node, low, middle)
	s.search(q, 2*node+1, middle, high)
}
