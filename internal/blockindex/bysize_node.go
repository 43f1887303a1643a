package blockindex

import (
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/units"
)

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

// higherChild returns the one of two children that belongs above the other.
func (n *node) higherChild() Handle {
	if priority(n.child[left]) > priority(n.child[right]) {
		return n.child[left]
	}
	return n.child[right]
}

// priority is a node's rank in its treap. Hashing the handle keeps nodes small.
func priority(h Handle) uint32 {
	mixed := uint32(h) * 0x9e3779b1
	return (mixed ^ mixed>>15) * 0x85ebca6b
}
