package mover

import (
	"math"

	"github.com/tidwall/btree"

	"github.com/allocsim/allocsim/policies/defrag"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// relocation lists moves in an order in which none overwrites another block.
type relocation struct {
	Moves []defrag.Move
	// Bytes is the size of all the moved blocks.
	Bytes units.Bytes
	// At is where the request goes after the moves, and Top is the arena's top with it in place.
	// Gather and Evacuate leave both 0.
	At, Top units.Bytes
}

func (p *relocation) add(b *defrag.Block, to units.Bytes) {
	p.Moves = append(p.Moves, defrag.Move{Slot: b.Slot, To: to})
	p.Bytes += b.Size
}

// planner chooses the moves of the built-in defragmenters. Its methods take the request that waits
// for room, whose Size is 0 if there is none. Pinned blocks never move, and only vacate moves any up.
type planner struct {
	roster *roster
	// trial is the layout being tried.
	trial *trial
}

// Compact moves each block, from the bottom up, to the lowest place that is free for it. That
// slides the blocks together, and fills the gaps that pinned and aligned blocks leave. It takes
// O(n log n) time for n blocks, and O(n) if it leaves no gaps.
func (p planner) Compact(request defrag.Shape) relocation {
	var plan relocation
	for c := p.startAt(0); !c.atTop(); c.pass() {
		p.settle(&plan, c.block())
	}
	p.finish(&plan, request)
	return plan
}

// settle adds a block to a trial layout that holds all the blocks below it.
func (p planner) settle(plan *relocation, b *defrag.Block) {
	offset := b.Offset
	if !b.Pinned {
		if lower := p.trial.Lowest(b.Shape); lower < b.Offset {
			offset = lower
			plan.add(b, offset)
		}
	}
	p.trial.Take(offset, b.Size)
}

// finish places the request in a trial layout that holds all the blocks.
func (p planner) finish(plan *relocation, request defrag.Shape) {
	plan.At = p.trial.Lowest(request)
	plan.Top = max(p.trial.Top(), plan.At+request.Size)
}

// Evacuate moves blocks, the longest idle and then the highest first, each to the lowest hole that
// fits it, and at most budget bytes in all. No destination overlaps any block's old place, so all
// the copies can be under way at once while the program goes on.
//
// It looks only into the nodes of the roster that have a block small enough for a gap below, and so
// takes O(log n) time for each such block.
func (p planner) Evacuate(budget units.Bytes) relocation {
	var plan relocation
	queue := btree.NewBTreeGOptions(candidate.before, btree.Options{NoLocks: true})
	for next, ok := (candidate{Interval: between(0, p.roster.top()), slot: noSlot}), true; ok; next, ok = queue.PopMin() {
		if left := budget - plan.Bytes; next.slot == noSlot {
			p.divide(next.Interval, left, queue)
		} else if next.Size <= left {
			b := &p.roster.bySlot[next.slot].Block
			if lower := p.lowest(0, b.Shape); lower < b.Offset {
				plan.add(b, lower)
				p.roster.hold(defrag.Move{Slot: b.Slot, To: lower})
			}
		}
	}
	p.roster.sync()
	return plan
}

// candidate is a block that Evacuate has yet to try or, with noSlot, a row of blocks with the earliest use of any.
type candidate struct {
	freelist.Interval
	lastUse units.Nanos
	slot    model.Slot
}

const noSlot model.Slot = -1

func (c candidate) before(other candidate) bool {
	return c.lastUse < other.lastUse || c.lastUse == other.lastUse && c.Offset > other.Offset
}

// divide queues those parts of a row that have a block within the budget and small enough for a gap below.
func (p planner) divide(row freelist.Interval, budget units.Bytes, queue *btree.BTreeG[candidate]) {
	n, room := p.roster.enclosing(row)
	size := min(room, budget)
	if n.smallest > size {
		return
	}
	for i := range n.blocks {
		if b := &n.blocks[i]; b.Size <= size && !b.Pinned && b.Offset >= row.Offset && b.Offset < row.End() {
			queue.Set(candidate{Interval: freelist.Interval{Offset: b.Offset, Size: b.Size}, lastUse: b.LastUse, slot: b.Slot})
		}
	}
	for i := range n.children {
		c := &n.children[i]
		if part := between(max(c.start, row.Offset), min(c.end, row.End())); c.smallest <= size && part.Size > 0 {
			queue.Set(candidate{Interval: part, lastUse: c.oldest, slot: noSlot})
		}
	}
}

// lowest returns what Lowest would in a trial layout that held all of the roster, among the gaps from an offset up.
func (p planner) lowest(from units.Bytes, shape defrag.Shape) units.Bytes {
	for want, tries := shape.Size, 1; ; tries++ {
		gap := p.roster.firstGap(from, want)
		if offset := p.trial.list.FirstPlace(gap.Offset, shape.Size, shape.Alignment); offset+shape.Size <= gap.End() {
			return offset
		}
		want = freelist.NextTry(gap, shape.Size, shape.Alignment, tries)
	}
}

// Window opens a hole for the request below limit with few bytes moved, and reports whether it can.
//
// Adding up gaps finds the run of blocks that is cheapest to slide, unless alignment or pinned blocks
// spoil it. Then the cheaper is taken of sliding on and of vacating a window.
func (p planner) Window(request defrag.Shape, limit units.Bytes) (relocation, bool) {
	if request.Alignment >= request.Size {
		// Sliding seldom opens a hole that is so aligned, as all of buddy's are.
		return p.vacate(request, limit)
	}
	first, estimate := p.roster.cheapestRun(request.Size, limit)
	if estimate == math.MaxInt64 {
		return p.vacate(request, limit)
	}
	if plan, ok := p.slide(first, request, limit, estimate+1); ok {
		return plan, true
	}
	plan, ok := p.vacate(request, limit)
	if cheaper, found := p.slide(first, request, limit, plan.Bytes); found {
		return cheaper, true
	}
	return plan, ok
}

// Force opens a hole wherever Compact would. It takes the cheaper of sliding on from the cheapest
// run and of compacting from the bottom, each only until the hole opens.
func (p planner) Force(request defrag.Shape, limit units.Bytes) (relocation, bool) {
	first, _ := p.roster.cheapestRun(request.Size, limit)
	plan, ok := p.slide(first, request, limit, math.MaxInt64)
	if first == 0 {
		return plan, ok
	}
	if !ok {
		return p.slide(0, request, limit, math.MaxInt64)
	}
	if cheaper, found := p.slide(0, request, limit, plan.Bytes); found {
		return cheaper, true
	}
	return plan, true
}

// Gather is Window with no request at hand. It opens a hole that exceeds the largest by half of
// the bytes in the others.
func (p planner) Gather() relocation {
	var all, largest units.Bytes
	for c := p.roster.at(0); !c.atTop(); c.pass() {
		gap := c.block().Offset - c.below.end
		all, largest = all+gap, max(largest, gap)
	}
	first, bytes := p.roster.cheapestRun(largest+(all-largest+1)/2, p.roster.top())
	var plan relocation
	for c := p.startAt(first); !c.atTop() && plan.Bytes < bytes; c.pass() {
		p.settle(&plan, c.block())
	}
	return plan
}

// slide compacts from the gap that starts at first, and stops as soon as the request fits. It gives
// up at the top, or once it has moved tooMany bytes.
func (p planner) slide(first units.Bytes, request defrag.Shape, limit, tooMany units.Bytes) (plan relocation, ok bool) {
	for c := p.startAt(first); plan.Bytes < tooMany; c.pass() {
		p.finish(&plan, request)
		if ok = plan.At+request.Size <= c.ceiling(limit); c.atTop() {
			break
		}
		if ok {
			plan.Top = p.roster.top()
			break
		}
		p.settle(&plan, c.block())
	}
	return plan, ok
}

// startAt begins a trial layout in which all below a gap is taken, and returns a cursor in that gap.
func (p planner) startAt(floor units.Bytes) *cursor {
	p.trial.Clear()
	p.trial.Take(0, floor)
	return p.roster.at(floor)
}
