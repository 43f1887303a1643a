// Package blockindex finds a free block for a request: BySize by best fit, ByAddress by first fit,
// and ByClass by TLSF's good fit. None of them allocates once it has reached its greatest length.
package blockindex

import (
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/units"
)

const fineness = 6

// Handle names an entry of one index until it is removed. Other insertions and removals leave it valid.
type Handle int32

// None stands for no entry.
const None Handle = 0

// BySize is an ordered set of entries, each with a size, a key that breaks ties (usually the
// address) and the chunk that it stands for. The order of entries that agree in both size and key is
// that of insertion. The zero value is empty.
//
// Sizes fall into narrow classes, and a bitmap finds the next class that holds an entry. Each class
// is a treap, so an operation takes constant time while classes hold few entries, and expected
// O(log n) when thousands have one size.
type BySize struct {
	nodes    []node   // by Handle; nodes[None] is a scratch node that absorbs writes
	roots    []Handle // by class
	spare    Handle   // removed nodes, linked through parent
	length   int
	occupied classSet
	rooms    []roomBounds // for CeilingAligned
}

// Len returns the number of entries.
func (x *BySize) Len() int { return x.length }

// Value returns the value that an entry was inserted with.
func (x *BySize) Value(h Handle) chunks.ID { return x.nodes[h].value }

// Size returns the size that an entry was inserted with.
func (x *BySize) Size(h Handle) units.Bytes { return x.nodes[h].size }

// Insert adds an entry. The size must not be negative.
func (x *BySize) Insert(size units.Bytes, key uint64, value chunks.ID) Handle {
	class := classOf(size, fineness)
	if x.spare == None || int(class) >= len(x.roots) {
		x.makeRoom(class)
	}
	nodes, h := x.nodes, x.spare
	n := &nodes[h]
	x.spare = n.parent
	x.length++

	link, parent := &x.roots[class], None
	for *link != None {
		parent = *link
		p := &nodes[parent]
		side := right
		if size < p.size || size == p.size && key < p.key {
			side = left
		}
		link = &p.child[side]
	}
	*link = h
	n.size, n.key, n.child, n.parent, n.value = size, key, [2]Handle{}, parent, value
	if parent == None {
		x.occupied.Add(class)
	}
	if len(x.rooms) > 0 {
		x.boundRoom(h)
	}
	for n.parent != None && priority(h) > priority(n.parent) {
		x.raise(h)
	}
	return h
}

// Remove deletes an entry.
func (x *BySize) Remove(h Handle) {
	n := &x.nodes[h]
	for n.child[left] != None && n.child[right] != None {
		higher := n.child[right]
		if priority(n.child[left]) > priority(higher) {
			higher = n.child[left]
		}
		x.raise(higher)
	}
	heir := n.child[left] | n.child[right]
	x.nodes[heir].parent = n.parent
	if n.parent != None {
		p := &x.nodes[n.parent]
		p.child[p.sideOf(h)] = heir
	} else {
		class := classOf(n.size, fineness)
		if x.roots[class] = heir; heir == None {
			x.occupied.Remove(class)
		}
	}
	n.parent, x.spare = x.spare, h
	x.length--
}

// Replace removes an entry and inserts another.
func (x *BySize) Replace(h Handle, size units.Bytes, key uint64, value chunks.ID) Handle {
	x.Remove(h)
	return x.Insert(size, key, value)
}

// Ceiling returns the first entry whose size is at least size, or None: the best fit.
func (x *BySize) Ceiling(size units.Bytes) Handle {
	class := classOf(size, fineness)
	if int(class) >= len(x.roots) {
		return None
	}
	best := None
	for h := x.roots[class]; h != None; {
		if n := &x.nodes[h]; n.size >= size {
			best, h = h, n.child[left]
		} else {
			h = n.child[right]
		}
	}
	if best != None {
		return best
	}
	return x.end(x.occupied.Next(class+1), left)
}

// Smallest returns the first entry, or None.
func (x *BySize) Smallest() Handle { return x.end(x.occupied.Next(0), left) }

// Largest returns the last entry, or None.
func (x *BySize) Largest() Handle { return x.end(x.occupied.Last(), right) }

// Next returns the entry after h, or None. To remove entries during a walk, step first.
func (x *BySize) Next(h Handle) Handle {
	if next := x.neighbour(h, right); next != None {
		return next
	}
	return x.end(x.occupied.Next(classOf(x.nodes[h].size, fineness)+1), left)
}

// Prev returns the entry before h, or None.
func (x *BySize) Prev(h Handle) Handle {
	if prev := x.neighbour(h, left); prev != None {
		return prev
	}
	return x.end(x.occupied.Prev(classOf(x.nodes[h].size, fineness)), right)
}

// end returns the outermost entry of a class on one side.
func (x *BySize) end(class sizeClass, side int) Handle {
	if class == noClass {
		return None
	}
	return x.descend(x.roots[class], side)
}

func (x *BySize) descend(h Handle, side int) Handle {
	for x.nodes[h].child[side&1] != None {
		h = x.nodes[h].child[side&1]
	}
	return h
}

// neighbour returns the entry beside h within its class.
func (x *BySize) neighbour(h Handle, side int) Handle {
	if child := x.nodes[h].child[side]; child != None {
		return x.descend(child, side^1)
	}
	parent := x.nodes[h].parent
	for parent != None && x.nodes[parent].child[side] == h {
		h, parent = parent, x.nodes[parent].parent
	}
	return parent
}

// raise rotates h above its parent.
func (x *BySize) raise(h Handle) {
	nodes := x.nodes
	n := &nodes[h]
	parent := n.parent
	p := &nodes[parent]
	side := p.sideOf(h)
	inner := n.child[side^1]
	p.child[side], nodes[inner].parent = inner, parent
	n.child[side^1], n.parent, p.parent = parent, p.parent, h
	if n.parent != None {
		above := &nodes[n.parent]
		above.child[above.sideOf(parent)] = h
	} else {
		x.roots[classOf(n.size, fineness)] = h
	}
	for i := range x.rooms {
		x.rooms[i].bounds[h] = x.rooms[i].bounds[parent]
	}
}

// makeRoom provides a spare node and a root for the class.
func (x *BySize) makeRoom(class sizeClass) {
	if missing := int(class) + 1 - len(x.roots); missing > 0 {
		x.roots = append(x.roots, make([]Handle, missing)...)
	}
	for x.spare == None {
		x.spare = Handle(len(x.nodes))
		x.nodes = append(x.nodes, node{})
	}
}

// Prefetch loads an entry, if there is such a one.
func (x *BySize) Prefetch(h Handle) prefetch.Sum {
	if int(h) >= len(x.nodes) {
		return 0
	}
	return prefetch.Sum(x.nodes[h].parent)
}

const left, right = 0, 1

// node is an entry in a treap.
type node struct {
	size   units.Bytes
	key    uint64
	child  [2]Handle
	parent Handle
	value  chunks.ID
}

func (n *node) sideOf(child Handle) int {
	side := left
	if n.child[right] == child {
		side = right
	}
	return side
}

// priority is a node's rank in its treap. Hashing the handle keeps nodes small.
func priority(h Handle) uint32 {
	mixed := uint32(h) * 0x9e3779b1
	return (mixed ^ mixed>>15) * 0x85ebca6b
}
