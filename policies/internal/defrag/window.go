package defrag

import (
	"math"

	"github.com/allocsim/allocsim/policies/internal/heap"
	"github.com/allocsim/allocsim/units"
)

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
