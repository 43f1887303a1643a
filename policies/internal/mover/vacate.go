package mover

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/policies/defrag"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/units"
)

// window is a place where a request could lie, with the size of the blocks that are in its way.
type window struct {
	freelist.Interval
	bytes units.Bytes
}

// windowTries bounds the windows that vacate tries, whose blocks may prove to need the same holes.
const windowTries = 8

// vacate empties the cheapest window for a request below limit, by moving its blocks into holes elsewhere.
func (p planner) vacate(request defrag.Shape, limit units.Bytes) (relocation, bool) {
	for _, w := range p.cheapestWindows(request, max(limit, p.roster.top())) {
		if plan, ok := p.empty(w.Interval); ok {
			return plan, true
		}
	}
	return relocation{}, false
}

// cheapestWindows returns the windows with the fewest bytes, in that order, among those that hold no
// block which is pinned or too large for every gap. It reads each block once or twice.
func (p planner) cheapestWindows(request defrag.Shape, limit units.Bytes) (cheapest []window) {
	r := p.roster
	room := r.moreRoom(r.root.room, between(0, r.root.start))
	// row has the blocks that can move, from floor up.
	var row []freelist.Interval
	var floor units.Bytes
	for blocks := range r.leaves {
		for i := range blocks {
			b := &blocks[i]
			if !b.Pinned && b.Size <= room {
				row = append(row, freelist.Interval{Offset: b.Offset, Size: b.Size})
				continue
			}
			if b.Offset-floor >= request.Size {
				cheapest = p.addWindows(cheapest, request, between(floor, b.Offset), row)
			}
			row, floor = row[:0], b.Offset+b.Size
		}
	}
	return p.addWindows(cheapest, request, between(floor, limit), row)
}

// addWindows enters the windows within a stretch, whose blocks are row, among the cheapest. It tries
// only the first place after each block, since a higher one would leave no other block out.
func (p planner) addWindows(cheapest []window, request defrag.Shape, stretch freelist.Interval, row []freelist.Interval) []window {
	var w window // It overlaps row[first:next].
	for from, first, next := stretch.Offset, 0, 0; ; from = row[first].End() {
		w.Offset, w.Size = p.trial.list.FirstPlace(from, request.Size, request.Alignment), request.Size
		if w.End() > stretch.End() {
			return cheapest
		}
		for ; next < len(row) && row[next].Offset < w.End(); next++ {
			w.bytes += row[next].Size
		}
		for ; first < next && row[first].End() <= w.Offset; first++ {
			w.bytes -= row[first].Size
		}
		rank := len(cheapest)
		for rank > 0 && cheapest[rank-1].bytes > w.bytes {
			rank--
		}
		if rank < windowTries {
			cheapest = slices.Insert(cheapest[:min(len(cheapest), windowTries-1)], rank, w)
		}
		if first == len(row) {
			return cheapest
		}
	}
}

// empty moves the blocks out of a window, the largest first, each to the lowest hole that fits it.
func (p planner) empty(w freelist.Interval) (relocation, bool) {
	defer p.roster.sync()
	var blocks []defrag.Block
	for b := p.roster.above(w.Offset); b != nil && b.Offset < w.End(); b = p.roster.above(b.End()) {
		blocks = append(blocks, *b)
	}
	top := p.roster.top()
	slices.SortStableFunc(blocks, func(a, b defrag.Block) int { return cmp.Compare(b.Size, a.Size) })
	plan := relocation{At: w.Offset, Top: max(top, w.End())}
	for _, b := range blocks {
		to := p.lowest(0, b.Shape)
		if to < w.End() && to+b.Size > w.Offset {
			to = p.lowest(w.End(), b.Shape)
		}
		if to >= top {
			return relocation{}, false
		}
		plan.add(&b, to)
		p.roster.hold(defrag.Move{Slot: b.Slot, To: to})
	}
	return plan, true
}
