package mover

import (
	"cmp"
	"math"
	"slices"

	"github.com/allocsim/allocsim/policies/defrag"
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

func (p *relocation) add(blocks []defrag.Block, i int, to units.Bytes) {
	p.Moves = append(p.Moves, defrag.Move{Slot: blocks[i].Slot, To: to})
	p.Bytes += blocks[i].Size
}

// planner chooses the moves of the built-in defragmenters.
// Its methods take the blocks in rising order of offset, and the request
// that waits for room, whose Size is 0 if there is none. Each takes O(n log n) time for n blocks.
// Blocks only ever move down, and pinned ones never.
type planner struct {
	// trial is the layout being tried.
	trial defrag.Trial
}

// Compact moves each block, from the bottom up, to the lowest place that is free for it. That
// slides the blocks together, and fills the gaps that pinned and aligned blocks leave.
func (p planner) Compact(blocks []defrag.Block, request defrag.Shape) relocation {
	var plan relocation
	p.trial.Clear()
	for i := range blocks {
		p.settle(&plan, blocks, i)
	}
	p.finish(&plan, request)
	return plan
}

// settle adds a block to a trial layout that holds all the blocks below it.
func (p planner) settle(plan *relocation, blocks []defrag.Block, i int) {
	b := &blocks[i]
	offset := b.Offset
	if !b.Pinned {
		if lower := p.trial.Lowest(b.Shape); lower < b.Offset {
			offset = lower
			plan.add(blocks, i, offset)
		}
	}
	p.trial.Take(offset, b.Size)
}

// finish places the request in a trial layout that holds all the blocks.
func (p planner) finish(plan *relocation, request defrag.Shape) {
	if request.Size > 0 {
		plan.At = p.trial.Lowest(request)
	}
	plan.Top = max(p.trial.Top(), plan.At+request.Size)
}

// Evacuate moves blocks, the longest idle and then the highest first, each to the lowest hole that
// fits it, and at most budget bytes in all. No destination overlaps any block's old place, so all the copies can be under
// way at once while the program goes on.
func (p planner) Evacuate(blocks []defrag.Block, budget units.Bytes) relocation {
	p.trial.Clear()
	order := make([]int, 0, len(blocks))
	for i := range blocks {
		b := &blocks[i]
		p.trial.Take(b.Offset, b.Size)
		if !b.Pinned {
			order = append(order, i)
		}
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Or(cmp.Compare(blocks[i].LastUse, blocks[j].LastUse), j-i) })

	var plan relocation
	for _, i := range order {
		b := &blocks[i]
		if plan.Bytes+b.Size > budget {
			continue
		}
		if lower := p.trial.Lowest(b.Shape); lower < b.Offset {
			p.trial.Take(lower, b.Size)
			plan.add(blocks, i, lower)
		}
	}
	return plan
}

// Window slides the run of blocks with the fewest bytes that opens a hole for the request below
// limit. It reports false if no moves would.
//
// Adding up gaps finds that run exactly, unless alignment or pinned blocks spoil it. Then the
// cheaper is taken of sliding on from its start and of compacting from the bottom, each only until
// the hole opens.
func (p planner) Window(blocks []defrag.Block, request defrag.Shape, limit units.Bytes) (relocation, bool) {
	first, estimate := cheapestRun(blocks, request.Size, limit)
	plan, ok := p.slide(blocks, first, request, limit)
	if first == 0 || ok && plan.Bytes <= estimate {
		return plan, ok
	}
	if other, found := p.slide(blocks, 0, request, limit); found && (!ok || other.Bytes < plan.Bytes) {
		return other, true
	}
	return plan, ok
}

// Gather is Window with no request at hand. It opens a hole that exceeds the largest by half of
// the bytes in the others.
func (p planner) Gather(blocks []defrag.Block) relocation {
	var all, largest, top units.Bytes
	for i := range blocks {
		gap := blocks[i].Offset - top
		all, largest, top = all+gap, max(largest, gap), blocks[i].End()
	}
	size := largest + (all-largest+1)/2
	first, bytes := cheapestRun(blocks, size, top)
	var plan relocation
	p.startAt(blocks, first)
	for i := first; i < len(blocks) && plan.Bytes < bytes; i++ {
		p.settle(&plan, blocks, i)
	}
	return plan
}

// cheapestRun finds the run of unpinned blocks with the fewest bytes whose gaps, with the one on
// either side, add up to size. It returns the first block and the bytes: 0 and MaxInt64 if there is none.
func cheapestRun(blocks []defrag.Block, size, limit units.Bytes) (best int, fewest units.Bytes) {
	fewest = math.MaxInt64
	first, bytes := 0, units.Bytes(0) // the run is blocks[first:next]
	for next := 0; next <= len(blocks); next++ {
		end := startOf(blocks, next, limit)
		for end-endBelow(blocks, first)-bytes >= size {
			if bytes < fewest {
				best, fewest = first, bytes
			}
			if first == next {
				return best, fewest
			}
			bytes -= blocks[first].Size
			first++
		}
		if next == len(blocks) || blocks[next].Pinned {
			first, bytes = next+1, 0
		} else {
			bytes += blocks[next].Size
		}
	}
	return best, fewest
}

// slide compacts from one block up, and stops as soon as the request fits.
func (p planner) slide(blocks []defrag.Block, first int, request defrag.Shape, limit units.Bytes) (relocation, bool) {
	var plan relocation
	p.startAt(blocks, first)
	for next := first; ; next++ {
		p.finish(&plan, request)
		if plan.At+request.Size <= startOf(blocks, next, limit) {
			if next < len(blocks) {
				plan.Top = endBelow(blocks, len(blocks))
			}
			return plan, true
		}
		if next == len(blocks) {
			return relocation{}, false
		}
		p.settle(&plan, blocks, next)
	}
}

// startAt begins a trial layout in which all below a block's gap is taken.
func (p planner) startAt(blocks []defrag.Block, first int) {
	p.trial.Clear()
	if floor := endBelow(blocks, first); floor > 0 {
		p.trial.Take(0, floor)
	}
}

// endBelow and startOf bound the gap below block i; above the last block it reaches to limit.
func endBelow(blocks []defrag.Block, i int) units.Bytes {
	if i == 0 {
		return 0
	}
	return blocks[i-1].End()
}

func startOf(blocks []defrag.Block, i int, limit units.Bytes) units.Bytes {
	if i == len(blocks) {
		return limit
	}
	return blocks[i].Offset
}
