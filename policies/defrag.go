package policies

import (
	"math/rand/v2"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/defrag"
	"github.com/allocsim/allocsim/internal/freelist"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// defragmenter moves the live blocks of a heapPolicy. This file decides when; package defrag plans
// which, and defrag_moves.go carries the plans out.
//
// A pass takes O(n log n) time for n blocks. Between passes, each operation takes constant time.
//
// Invariants: at most one pass is under way; a block that is being copied holds both its places.
type defragmenter struct {
	defragSettings
	policy  *heapPolicy
	host    Host
	planner *defrag.Planner
	tenants []tenant       // by slot
	blocks  []defrag.Block // the layout that the latest plan refers to

	// peak is the most that the heap has mapped. Growing back to it costs no footprint, so it starts
	// no pass; otherwise each pass that returns the top would cause the next.
	peak units.Bytes
	// freed counts the bytes freed since a pass last left nothing to gain.
	freed units.Bytes
	// cooled is when the cooldown ends.
	cooled units.Nanos
	// copying counts the background copies under way.
	copying int
	// serving is set while a request waits for room, which it would be a waste to unmap.
	serving   bool
	periodDue bool

	passes, moves, retries int64
}

// tenant is what only a defragmenter needs to know of a block.
type tenant struct {
	alignment   units.Bytes
	lastUse     units.Nanos
	destination chunks.ID // while the block is being copied
	pinned      bool
}

func (d *defragmenter) stats() Stats {
	return Stats{Retries: d.retries, Other: map[string]float64{"defrag_passes": float64(d.passes)}}
}

// admit notes a new block.
func (d *defragmenter) admit(r *Request, shape defrag.Shape, pinned bool) {
	var random rand.PCG
	random.Seed(d.PinnedSeed, uint64(r.Ordinal))
	drawn := float64(random.Uint64()>>11) < d.PinnedFraction*(1<<53)
	*slots.At(&d.tenants, r.Slot) = tenant{alignment: shape.Alignment, pinned: pinned || r.Pinned || drawn}
	d.peak = max(d.peak, d.policy.heap.mapped)
}

// release frees a block and runs the pass that this may call for. It returns the hole that the
// block first became part of.
func (d *defragmenter) release(slot trace.Slot) freelist.Run {
	cancelled := d.cancelCopy(slot)
	list, home := d.policy.list, d.policy.homes[slot]
	d.freed = min(d.freed+list.Run(home).Size, units.MaxBytes)
	hole := list.Release(home)
	if cancelled {
		d.endCopy()
	}
	if d.hasThreshold() && d.host.Now() >= d.cooled && d.policy.fragmentation() > d.threshold {
		d.tidy()
	}
	d.awaitPeriod()
	return hole
}

func (d *defragmenter) awaitPeriod() {
	if d.Period == 0 || d.periodDue {
		return
	}
	d.periodDue = true
	d.host.After(d.Period-d.host.Now()%d.Period, func() {
		d.periodDue = false
		if d.tidy() {
			d.awaitPeriod()
		}
	})
}

// promising says whether a pass could gain enough in a pool of this size. Holes that the last pass
// could not close do not count, or pinned blocks would cause one vain pass after another.
func (d *defragmenter) promising(pool units.Bytes) bool {
	gain := min(d.policy.list.HoleBytes(), d.freed)
	return gain > 0 && gain >= d.leastGain(pool)
}

func (d *defragmenter) leastGain(pool units.Bytes) units.Bytes {
	return units.Bytes(d.MinGain * float64(pool))
}

// tidy runs a pass for which no request waits, and reports whether it moved anything.
func (d *defragmenter) tidy() bool {
	if d.copying > 0 || !d.promising(d.policy.list.Top()) {
		return false
	}
	var plan defrag.Plan
	switch d.Defrag {
	case defragCompact:
		plan, d.freed = d.planner.Compact(d.survey(), defrag.Shape{}), 0
	case defragWindow:
		plan = d.planner.Gather(d.survey())
	case defragIncremental:
		plan = d.planner.Evacuate(d.survey(), defrag.Shape{}, d.Budget)
	}
	d.carryOut(plan)
	d.policy.returnTop()
	if len(plan.Moves) == 0 {
		d.freed = 0
	}
	return len(plan.Moves) > 0
}

// makeRoom is asked before the heap grows for a block at a spot. It returns the spot to use.
func (d *defragmenter) makeRoom(request defrag.Shape, spot freelist.Spot) freelist.Spot {
	heap, list := d.policy.heap, d.policy.list
	moves, reach := d.moves, heap.reach()
	d.serving = true
	defer func() { d.serving = false }()
	if spot.Offset+request.Size > reach {
		spot = d.awaitCopies(request, spot)
		if list.Top()-list.HoleBytes()+request.Size > reach {
			return spot // The live bytes alone leave too little.
		}
	}
	if end := spot.Offset + request.Size; d.OnGrow && !heap.fixed && end > max(d.peak, heap.mapped) && d.promising(end) {
		spot = d.avoidGrowth(request, spot)
	}
	if d.OnFailure && spot.Offset+request.Size > reach {
		d.retries++
		spot = d.avoidFailure(request, d.awaitCopies(request, spot), reach)
	}
	if d.moves > moves {
		heap.shrink(max(list.Top(), spot.Offset+request.Size))
	}
	return spot
}

// avoidGrowth runs a pass if that keeps the top lower than the spot would.
func (d *defragmenter) avoidGrowth(request defrag.Shape, spot freelist.Spot) freelist.Spot {
	if d.Defrag == defragIncremental {
		return d.evacuateBeforeGrowth(request, spot)
	}
	end, blocks := spot.Offset+request.Size, d.survey()
	if d.Defrag == defragWindow {
		if plan, ok := d.planner.Window(blocks, request, d.peak); ok {
			return d.serve(plan)
		}
	}
	plan := d.planner.Compact(blocks, request)
	d.freed = 0
	if gain := end - plan.Top; gain <= 0 || gain < d.leastGain(end) {
		return spot
	}
	if d.Defrag == defragWindow {
		// The pool must grow. The last pages that compaction would save cost the most moves.
		limit := (plan.Top + d.leastGain(end)/2).RoundUp(d.policy.heap.page)
		if cheaper, ok := d.planner.Window(blocks, request, min(limit, end-1)); ok {
			plan, d.freed = cheaper, d.policy.list.HoleBytes()
		}
	}
	return d.serve(plan)
}

// evacuateBeforeGrowth starts a background pass. The host waits for it only if that lowers the top.
func (d *defragmenter) evacuateBeforeGrowth(request defrag.Shape, spot freelist.Spot) freelist.Spot {
	if spot = d.awaitCopies(request, spot); spot.Offset+request.Size <= d.peak {
		return spot
	}
	plan := d.planner.Evacuate(d.survey(), request, d.Budget)
	if plan.Top < spot.Offset+request.Size {
		return d.serve(plan)
	}
	if d.carryOut(plan); len(plan.Moves) == 0 {
		d.freed = 0
	}
	return d.policy.list.Find(request.Size, request.Alignment)
}

// avoidFailure looks for a spot that ends within reach, whatever the moves cost.
func (d *defragmenter) avoidFailure(request defrag.Shape, spot freelist.Spot, reach units.Bytes) freelist.Spot {
	switch d.Defrag {
	case defragCompact:
		if plan := d.planner.Compact(d.survey(), request); plan.Top <= reach {
			d.freed = 0
			return d.serve(plan)
		}
	case defragWindow:
		if plan, ok := d.planner.Window(d.survey(), request, reach); ok {
			return d.serve(plan)
		}
	case defragIncremental:
		for moved := true; moved && spot.Offset+request.Size > reach; {
			plan := d.planner.Evacuate(d.survey(), request, d.Budget)
			spot, moved = d.serve(plan), len(plan.Moves) > 0
		}
	}
	return spot
}
