package fitindex

import "github.com/allocsim/allocsim/units"

// ByKey is a set of entries in order of key, for exact first fit. It is one treap in which each
// node knows the greatest size below it, so operations take expected O(log n). The zero value is empty.
type ByKey[V ~int32] struct {
	nodes []keyNode[V] // by Handle; nodes[None] has a greatest size of 0 and absorbs writes to parent
	root  Handle
	spare Handle // removed nodes, linked through parent
}

type keyNode[V ~int32] struct {
	node[V]
	greatest units.Bytes // in the subtree
}

// First returns the value of the entry with the lowest key among those whose size is at least
// size, which must be above 0. It returns 0 if there is none.
func (x *ByKey[V]) First(size units.Bytes) V {
	nodes := x.nodes
	if x.root == None || nodes[x.root].greatest < size {
		return 0
	}
	for n := &nodes[x.root]; ; {
		if low := &nodes[n.child[left]]; low.greatest >= size {
			n = low
		} else if n.size >= size {
			return n.value
		} else {
			n = &nodes[n.child[right]]
		}
	}
}

// Insert adds an entry.
func (x *ByKey[V]) Insert(size units.Bytes, key uint64, value V) Handle {
	for x.spare == None {
		x.spare = Handle(len(x.nodes))
		x.nodes = append(x.nodes, keyNode[V]{})
	}
	nodes, h := x.nodes, x.spare
	n := &nodes[h]
	x.spare = n.parent

	link, parent := &x.root, None
	for *link != None {
		parent = *link
		p := &nodes[parent]
		p.greatest = max(p.greatest, size)
		side := right
		if key < p.key {
			side = left
		}
		link = &p.child[side]
	}
	*link = h
	n.size, n.greatest, n.key, n.child, n.parent, n.value = size, size, key, [2]Handle{}, parent, value
	for n.parent != None && priority(h) > priority(n.parent) {
		x.raise(h)
	}
	return h
}

// Replace changes an entry. Its new key must keep its place among the other keys.
func (x *ByKey[V]) Replace(h Handle, size units.Bytes, key uint64, value V) Handle {
	n := &x.nodes[h]
	n.size, n.key, n.value = size, key, value
	x.refreshFrom(h)
	return h
}

// Remove deletes an entry.
func (x *ByKey[V]) Remove(h Handle) {
	x.Replace(h, 0, 0, 0) // An entry of size 0 can leave without changing what its ancestors know.
	n := &x.nodes[h]
	for n.child[left] != None && n.child[right] != None {
		x.raise(n.seniorChild())
	}
	heir := n.child[left] | n.child[right]
	x.nodes[heir].parent = n.parent
	x.relink(n.parent, h, heir)
	n.parent, x.spare = x.spare, h
}

func (x *ByKey[V]) refreshFrom(h Handle) {
	nodes := x.nodes
	for h != None {
		n := &nodes[h]
		greatest := max(n.size, nodes[n.child[left]].greatest, nodes[n.child[right]].greatest)
		if greatest == n.greatest {
			return
		}
		n.greatest, h = greatest, n.parent
	}
}

// raise rotates h above its parent.
func (x *ByKey[V]) raise(h Handle) {
	nodes := x.nodes
	n := &nodes[h]
	parent := n.parent
	p := &nodes[parent]
	side := p.sideOf(h)
	inner := n.child[side^1]
	p.child[side], nodes[inner].parent = inner, parent
	n.child[side^1], n.parent, p.parent = parent, p.parent, h
	n.greatest, p.greatest = p.greatest, max(p.size, nodes[inner].greatest, nodes[p.child[side^1]].greatest)
	x.relink(n.parent, parent, h)
}

func (x *ByKey[V]) relink(parent, old, heir Handle) {
	if parent == None {
		x.root = heir
	} else {
		p := &x.nodes[parent]
		p.child[p.sideOf(old)] = heir
	}
}
