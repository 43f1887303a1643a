package blockindex

import (
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/units"
)

// ByClass is the index of TLSF: a last-in first-out list for each size class, and a bitmap of
// the lists that hold an entry. Every operation takes constant time. It has no use for keys.
type ByClass struct {
	nodes    []listNode // by Handle; nodes[None] has size 0 and absorbs writes to prev
	spare    Handle     // removed nodes, linked through next
	fineness uint
	occupied classSet
	heads    [classMask + 1]Handle
}

// classMask spares a bounds check: no class exceeds it.
const classMask = 1<<12 - 1

type listNode struct {
	size       units.Bytes
	prev, next Handle
	class      sizeClass
	value      chunks.ID
}

// NewByClass returns an empty index with 1<<fineness lists for each power of two, 64 at most.
func NewByClass(fineness uint) *ByClass {
	return &ByClass{nodes: make([]listNode, 1), fineness: fineness}
}

// Find returns the value of the newest entry in the size's own class if that is large enough, and
// otherwise of the newest in the next class that has any. It returns chunks.None if there is none.
func (x *ByClass) Find(size units.Bytes) chunks.ID {
	class := classOf(size, x.fineness)
	if own := &x.nodes[x.heads[class&classMask]]; own.size >= size {
		return own.value
	}
	if class = x.occupied.Next(class + 1); class == noClass {
		return chunks.None
	}
	return x.nodes[x.heads[class&classMask]].value
}

// Insert adds an entry.
func (x *ByClass) Insert(size units.Bytes, key uint64, value chunks.ID) Handle {
	h := x.spare
	if h == None {
		h = Handle(len(x.nodes))
		x.nodes = append(x.nodes, listNode{})
	}
	x.spare = x.nodes[h].next
	x.nodes[h].class = noClass
	return x.Replace(h, size, key, value)
}

// Replace removes an entry and inserts another.
func (x *ByClass) Replace(h Handle, size units.Bytes, _ uint64, value chunks.ID) Handle {
	n := &x.nodes[h]
	class := classOf(size, x.fineness)
	n.size, n.value = size, value
	head := &x.heads[class&classMask]
	if *head == h {
		return h
	}
	if n.class != noClass {
		x.unlink(n)
	}
	n.class, n.prev, n.next = class, None, *head
	x.nodes[*head].prev, *head = h, h
	x.occupied.Add(class)
	return h
}

// Remove deletes an entry.
func (x *ByClass) Remove(h Handle) {
	n := &x.nodes[h]
	x.unlink(n)
	n.next, x.spare = x.spare, h
}

func (x *ByClass) unlink(n *listNode) {
	x.nodes[n.next].prev = n.prev
	if n.prev != None {
		x.nodes[n.prev].next = n.next
	} else if x.heads[n.class&classMask] = n.next; n.next == None {
		x.occupied.Remove(n.class)
	}
}

// Prefetch loads an entry.
func (x *ByClass) Prefetch(h Handle) prefetch.Sum { return prefetch.Sum(x.nodes[h].next) }
