package planner

import (
	"math/bits"

	"github.com/allocsim/allocsim/units"
)

// loadTree knows the bytes in use at each moment. It is a binary tree over the moments, in which
// both operations take logarithmic time.
type loadTree struct {
	leaves int
	// own is what all of a node's moments have, beyond its ancestors' own. most is the node's
	// own plus the most of its children.
	own, most []units.Bytes
}

func newLoadTree(moments int) *loadTree {
	leaves := 1 << bits.Len(uint(moments))
	return &loadTree{leaves: leaves, own: make([]units.Bytes, 2*leaves), most: make([]units.Bytes, 2*leaves)}
}

// add changes the load of the moments from first up to end.
func (t *loadTree) add(first, end int, size units.Bytes) {
	var visit func(node, low, high int)
	visit = func(node, low, high int) {
		switch middle := (low + high) / 2; {
		case end <= low || high <= first:
		case first <= low && high <= end:
			t.own[node] += size
			t.most[node] += size
		default:
			visit(2*node, low, middle)
			visit(2*node+1, middle, high)
			t.most[node] = t.own[node] + max(t.most[2*node], t.most[2*node+1])
		}
	}
	visit(1, 0, t.leaves)
}

// firstAbove returns the first moment from first on whose load is above bound, or end if none before it is.
func (t *loadTree) firstAbove(first, end int, bound units.Bytes) int {
	var search func(node, low, high int, bound units.Bytes) int
	search = func(node, low, high int, bound units.Bytes) int {
		if end <= low || high <= first || t.most[node] <= bound {
			return end
		}
		if node >= t.leaves {
			return low
		}
		middle := (low + high) / 2
		if found := search(2*node, low, middle, bound-t.own[node]); found < end {
			return found
		}
		return search(2*node+1, middle, high, bound-t.own[node])
	}
	return search(1, 0, t.leaves, bound)
}
