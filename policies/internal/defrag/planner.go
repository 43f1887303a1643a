package defrag

import (
	"cmp"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/policies/internal/heap"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Block is a live block.
type Block struct {
	heap.Shape
	Offset units.Bytes
	// LastUse orders the moves of Evacuate: the block that has been idle longest goes first.
	LastUse units.Nanos
	Slot    model.Slot
	Pinned  bool
}

// End returns the first offset after the block.
func (b *Block) End() units.Bytes { return b.Offset + b.Size }

// Move gives a new offset to the block with this index.
type Move struct {
	Block int
	To    units.Bytes
}

// Relocation lists moves in an order in which none overwrites another block.
type Relocation struct {
	Moves []Move
	// Bytes is the size of all the moved blocks.
	Bytes units.Bytes
	// At is where the request goes after the moves, and Top is the arena's top with it in place.
	At, Top units.Bytes
}

func (p *Relocation) add(blocks []Block, i int, to units.Bytes) {
	p.Moves = append(p.Moves, Move{Block: i, To: to})
	p.Bytes += blocks[i].Size
}

// Planner chooses moves. Its methods take the blocks in rising order of offset, and the request
// that waits for room, whose Size is 0 if there is none. Each takes O(n log n) time for n blocks.
// Blocks only ever move down, and pinned ones never.
type Planner struct {
	// trial is the layout being tried.
	trial *freelist.List
}

// NewPlanner returns a planner for an arena with these rules. The index must be empty,
// and must choose the lowest hole that a block may lie in.
func NewPlanner(lowest freelist.Index, rules freelist.Rules) *Planner {
	return &Planner{trial: freelist.New(lowest, rules)}
}

// Compact moves each block, from the bottom up, to the lowest place that is free for it. That
// slides the blocks together, and fills the gaps that pinned and aligned blocks leave.
func (p *Planner) Compact(blocks []Block, request heap.Shape) Relocation {
	var plan Relocation
	p.trial.Clear()
	for i := range blocks {
		p.settle(&plan, blocks, i)
	}
	p.finish(&plan, request)
	return plan
}

// settle adds a block to a trial layout that holds all the blocks below it.
func (p *Planner) settle(plan *Relocation, blocks []Block, i int) {
	b := &blocks[i]
	spot := p.trial.Above(b.Offset)
	if !b.Pinned {
		if lower := p.trial.Find(b.Size, b.Alignment); lower.Offset < b.Offset {
			spot = lower
			plan.add(blocks, i, spot.Offset)
		}
	}
	p.trial.Take(spot, b.Size, b.Slot)
}

// finish places the request in a trial layout that holds all the blocks.
func (p *Planner) finish(plan *Relocation, request heap.Shape) {
	if request.Size > 0 {
		plan.At = p.trial.Find(request.Size, request.Alignment).Offset
	}
	plan.Top = max(p.trial.Top(), plan.At+request.Size)
}

// Evacuate moves blocks, the highest first, each to the lowest hole that fits it, and at most
// budget bytes in all. No destination overlaps any block's old place, so all the copies can be under
// way at once while the program goes on.
func (p *Planner) Evacuate(blocks []Block, request heap.Shape, budget units.Bytes) Relocation {
	p.trial.Clear()
	sources := make([]chunks.ID, len(blocks))
	order := make([]int, 0, len(blocks))
	for i := range blocks {
		b := &blocks[i]
		sources[i] = p.trial.Take(p.trial.Above(b.Offset), b.Size, b.Slot)
		if !b.Pinned {
			order = append(order, i)
		}
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Or(cmp.Compare(blocks[i].LastUse, blocks[j].LastUse), j-i) })

	var plan Relocation
	for _, i := range order {
		b := &blocks[i]
		if plan.Bytes+b.Size > budget {
			continue
		}
		if spot := p.trial.Find(b.Size, b.Alignment); spot.Offset < b.Offset {
			p.trial.Take(spot, b.Size, b.Slot)
			plan.add(blocks, i, spot.Offset)
		}
	}
	for _, move := range plan.Moves {
		p.trial.Release(sources[move.Block])
	}
	p.finish(&plan, request)
	return plan
}

// Window slides the run of blocks with the fewest bytes that opens a hole for the request below
// limit. It reports false if no moves would.
//
// Adding up gaps finds that run exactly, unless alignment or pinned blocks spoil it. Then the
// cheaper is taken of sliding on from its start and of compacting from the bottom, each only until
// the hole opens.
func (p *Planner) Window(blocks []Block, request heap.Shape, limit units.Bytes) (Relocation, bool) {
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
func (p *Planner) Gather(blocks []Block) Relocation {
	var all, largest, top units.Bytes
	for i := range blocks {
		gap := blocks[i].Offset - top
		all, largest, top = all+gap, max(largest, gap), blocks[i].End()
	}
	size := largest + (all-largest+1)/2
	first, bytes := cheapestRun(blocks, size, top)
	var plan Relocation
	p.startAt(blocks, first)
	for i := first; i < len(blocks) && plan.Bytes < bytes; i++ {
		p.settle(&plan, blocks, i)
	}
	return plan
}

// cheapestRun finds the run of unpinned blocks with the fewest bytes whose gaps, with the one on
// either side, add up to size. It returns the first block and the bytes: 0 and MaxInt64 if there is none.
func cheapestRun(blocks []Block, size, limit units.Bytes) (best int, fewest units.Bytes) {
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
func (p *Planner) slide(blocks []Block, first int, request heap.Shape, limit units.Bytes) (Relocation, bool) {
	var plan Relocation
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
			return Relocation{}, false
		}
		p.settle(&plan, blocks, next)
	}
}

// startAt begins a trial layout in which all below a block's gap is taken.
func (p *Planner) startAt(blocks []Block, first int) {
	p.trial.Clear()
	if floor := endBelow(blocks, first); floor > 0 {
		p.trial.Take(p.trial.Above(0), floor, 0)
	}
}

// endBelow and startOf bound the gap below block i; above the last block it reaches to limit.
func endBelow(blocks []Block, i int) units.Bytes {
	if i == 0 {
		return 0
	}
	return blocks[i-1].End()
}

func startOf(blocks []Block, i int, limit units.Bytes) units.Bytes {
	if i == len(blocks) {
		return limit
	}
	return blocks[i].Offset
}
