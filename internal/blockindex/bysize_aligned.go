package blockindex

import (
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/units"
)

// An entry's room is its size from its first aligned address on. Padding leaves many entries that
// are large enough for a request and lack the room, so for each alignment that has met one, a BySize
// keeps a bound on the room in each subtree. A bound is left too high when an entry goes, and the
// search that it misleads corrects it. A search thus takes amortised O(log n) time, and a glance at
// each class between the size and the size plus the alignment.

// roomBounds are the bounds for one alignment. No node's is above its parent's.
type roomBounds struct {
	alignment units.Bytes
	bounds    []units.Bytes // by Handle
}

// mostAlignments limits what an insertion costs. Beyond it, the oldest bounds give way.
const mostAlignments = 24

// CeilingAligned returns the first entry that has size bytes from a multiple of alignment on, or
// None. The keys must be addresses, and the size above 0.
func (x *BySize) CeilingAligned(size, alignment units.Bytes) Handle {
	h := x.Ceiling(size)
	if h == None || x.nodes[h].room(alignment) >= size {
		return h
	}
	r := x.boundsFor(alignment)
	for class := classOf(x.nodes[h].size, fineness); class != noClass; class = x.occupied.Next(class + 1) {
		if root := x.roots[class]; r.bounds[root] >= size {
			if h = x.firstWithRoom(r, root, size); h != None {
				return h
			}
		}
	}
	return None
}

func (x *BySize) firstWithRoom(r *roomBounds, h Handle, size units.Bytes) Handle {
	if r.bounds[h] < size {
		return None
	}
	n := &x.nodes[h]
	if found := x.firstWithRoom(r, n.child[left], size); found != None {
		return found
	}
	room := n.room(r.alignment)
	if room >= size {
		return h
	}
	found := x.firstWithRoom(r, n.child[right], size)
	r.bounds[h] = max(room, r.bounds[n.child[left]], r.bounds[n.child[right]])
	return found
}

func (x *BySize) boundsFor(alignment units.Bytes) *roomBounds {
	for i := range x.rooms {
		if x.rooms[i].alignment == alignment {
			return &x.rooms[i]
		}
	}
	if len(x.rooms) == mostAlignments {
		x.rooms = slices.Delete(x.rooms, 0, 1)
	}
	unknown := slices.Repeat([]units.Bytes{math.MaxInt64}, len(x.nodes))
	unknown[None] = 0
	x.rooms = append(x.rooms, roomBounds{alignment: alignment, bounds: unknown})
	return &x.rooms[len(x.rooms)-1]
}

// boundRoom enters a new leaf in the bounds.
func (x *BySize) boundRoom(h Handle) {
	for i := range x.rooms {
		r := &x.rooms[i]
		room := x.nodes[h].room(r.alignment)
		*slots.At(&r.bounds, h) = room
		for up := x.nodes[h].parent; up != None && r.bounds[up] < room; up = x.nodes[up].parent {
			r.bounds[up] = room
		}
	}
}

func (n *node) room(alignment units.Bytes) units.Bytes {
	start := units.Address(n.key)
	return n.size - start.RoundUp(alignment).Sub(start)
}
