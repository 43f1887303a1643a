package planner

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/units"
)

// KeepWithinRegions changes a plan so that no buffer crosses a multiple of span, for an arena that is
// made of separate regions of that size. Every alignment must divide span, and no size may exceed it.
// Status goes on describing the plan as it was.
func (p *Solution) KeepWithinRegions(buffers []Buffer, span units.Bytes) {
	if p.Height <= span {
		return
	}
	items := itemsOf(buffers)
	best := part{items: items}
	taken, order, offsets := newOccupancy(items), identity(len(items)), make([]units.Bytes, len(items))
	var m meter
	for _, compare := range []func(a, b int) int{
		func(a, b int) int { return cmp.Compare(p.Offsets[items[a].buffer], p.Offsets[items[b].buffer]) },
		func(a, b int) int { return cmp.Compare(items[b].size, items[a].size) },
	} {
		slices.SortStableFunc(order, compare)
		taken.reset()
		for _, i := range order {
			offset := taken.lowestFit(items[i], 0, &m)
			for offset%span+items[i].size > span {
				offset = taken.lowestFit(items[i], offset.RoundUp(span), &m)
			}
			taken.take(items[i], offset, &m)
			offsets[i] = offset
		}
		best.adopt(offsets)
	}
	for i, it := range items {
		p.Offsets[it.buffer] = best.offsets[i]
	}
	p.Height = best.top
}
