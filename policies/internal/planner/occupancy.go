package planner

import (
	"math"
	"math/bits"
	"slices"
	"sort"

	"github.com/allocsim/allocsim/units"
)

// cachedLeaves is about the largest tree that stays in a processor's cache.
const cachedLeaves = 1 << 16

// interval is a half-open range of offsets.
type interval struct{ start, end units.Bytes }

// intervals is a sorted set of offsets in which no two intervals touch.
type intervals []interval

// add joins r into the set, and returns the steps that it took.
func (set *intervals) add(r interval) int {
	s := *set
	from := sort.Search(len(s), func(i int) bool { return s[i].end >= r.start })
	to := from
	for ; to < len(s) && s[to].start <= r.end; to++ {
		r = interval{min(r.start, s[to].start), max(r.end, s[to].end)}
	}
	if to == from+1 {
		s[from] = r
	} else {
		*set = slices.Replace(s, from, to, r)
	}
	return bits.Len(uint(len(s))) + (len(s)-to)/8
}

// occupancy knows which offsets are taken in which sections. It is a binary tree over the
// sections. An item meets those that are live in its first section and those that begin in one of
// its later ones, and each kind is a few sets of the tree. Items that lie on one another are one
// interval there, so a query seldom has to pass every neighbour.
type occupancy struct {
	leaves int
	// covering has the items that are live in all of a node's sections, but not in all its parent's.
	covering []intervals
	// beginning has the items whose first section is one of a node's.
	beginning []intervals
	// longest bounds the nodes that a query can use.
	longest int
	// visit is the steps that it takes to reach a set.
	visit int
	sets  []intervals
	next  []units.Bytes
}

func newOccupancy(items []item) *occupancy {
	o := &occupancy{leaves: 1 << bits.Len(uint(sectionCount(items)-1)), visit: 8}
	if o.leaves > cachedLeaves {
		o.visit = 64
	}
	o.covering, o.beginning = make([]intervals, 2*o.leaves), make([]intervals, 2*o.leaves)
	for _, it := range items {
		o.longest = max(o.longest, it.length())
	}
	return o
}

func (o *occupancy) reset() {
	for node := range o.covering {
		o.covering[node], o.beginning[node] = o.covering[node][:0], o.beginning[node][:0]
	}
}

// tile calls visit for the fewest nodes that make up the sections from first to end.
func (o *occupancy) tile(first, end int, visit func(node int)) {
	for low, high := first+o.leaves, end+o.leaves; low < high; low, high = (low+1)/2, high/2 {
		if low%2 == 1 {
			visit(low)
		}
		if high%2 == 1 {
			visit(high - 1)
		}
	}
}

func (o *occupancy) take(it item, offset units.Bytes, m *meter) {
	r := interval{offset, offset + it.size}
	o.tile(it.first, it.end, func(node int) { m.add(o.visit + o.covering[node].add(r)) })
	for node, width := o.leaves+it.first, 1; node > 0 && width < o.longest; node, width = node/2, 2*width {
		m.add(o.visit + o.beginning[node].add(r))
	}
}

// lowestFit returns the lowest offset, from an aligned one on, at which the item meets no other.
func (o *occupancy) lowestFit(it item, offset units.Bytes, m *meter) units.Bytes {
	o.gather(it)
	sets, next := o.sets, o.next
	m.add(o.visit * len(sets))
	for settled := false; !settled; {
		settled = true
		steps := len(next)
		for k := range next {
			if next[k] >= offset+it.size {
				continue
			}
			set, passed := sets[k], 0
			for ; passed < len(set) && set[passed].start < offset+it.size; passed++ {
				if set[passed].end > offset {
					offset, settled = set[passed].end.RoundUp(it.alignment), false
				}
			}
			sets[k], next[k] = set[passed:], math.MaxInt64
			if passed < len(set) {
				next[k] = set[passed].start
			}
			steps += 4 + passed
		}
		m.add(steps)
	}
	return offset
}

// gather lists the sets that the item can meet, with the start of each one's first interval.
func (o *occupancy) gather(it item) {
	o.sets, o.next = o.sets[:0], o.next[:0]
	include := func(set intervals) {
		if len(set) > 0 {
			o.sets, o.next = append(o.sets, set), append(o.next, set[0].start)
		}
	}
	for node := o.leaves + it.first; node > 0; node /= 2 {
		include(o.covering[node])
	}
	o.tile(it.first+1, it.end, func(node int) { include(o.beginning[node]) })
}
