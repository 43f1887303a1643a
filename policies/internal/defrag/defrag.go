// Package defrag moves the live blocks of a heap.Policy. The defragmenter decides when a pass runs,
// the Planner chooses its moves, and moves.go carries them out.
//
// A pass takes O(n log n) time for n blocks. Between passes, each operation takes constant time.
//
// Invariants: at most one pass is under way; a block that is being copied holds both its places.
package defrag

import (
	"math/rand/v2"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/policies/internal/heap"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// defragmenter is the heap.Mover.
type defragmenter struct {
	Settings
	policy  *heap.Policy
	host    api.Host
	planner *Planner
	states  []blockState // by slot
	blocks  []Block      // the layout that the latest plan refers to

	// peak is the most that the arena has mapped. Growing back to it costs no footprint, so it starts
	// no pass; otherwise each pass that returns the top would cause the next.
	peak units.Bytes
	// freed counts the bytes freed since a pass last left nothing to gain.
	freed       units.Bytes
	cooldownEnd units.Nanos
	// copying counts the background copies under way.
	copying int
	// serving is set while a request waits for room, which it would be a waste to unmap.
	serving   bool
	periodDue bool

	passes, moves, retries int64
}

// blockState is what only a defragmenter needs to know of a block.
type blockState struct {
	alignment   units.Bytes
	lastUse     units.Nanos
	destination chunks.ID // while the block is being copied
	pinned      bool
}

// NewHeap returns a heap.Policy whose blocks move as the settings say, if at all.
func NewHeap(env api.Env, rules heap.Rules, o heap.ArenaOptions, s Settings) (*heap.Policy, error) {
	rules.Measured = rules.Measured || s.hasThreshold()
	p, err := heap.New(env, rules, o)
	if err != nil || !s.Enabled() {
		return p, err
	}
	if rules.Lowest == nil {
		rules.Lowest = freelist.FirstFit
	}
	planner := NewPlanner(rules.Lowest(), freelist.Rules{Span: p.Arena.Span, End: p.Arena.Limit})
	p.Mover = &defragmenter{Settings: s, policy: p, host: env.Host, planner: planner}
	return p, nil
}

func (d *defragmenter) Stats() api.Stats {
	return api.Stats{Retries: d.retries, Other: map[string]float64{"defrag_passes": float64(d.passes)}}
}

func (d *defragmenter) Placed(r api.Request, shape heap.Shape) {
	var random rand.PCG
	random.Seed(d.PinnedSeed, uint64(r.Ordinal))
	drawn := float64(random.Uint64()>>11) < d.PinnedFraction*(1<<53)
	// A block that was made longer to be aligned would be aligned differently elsewhere.
	padded := !d.policy.Arena.Aligns(r.Alignment)
	*slots.At(&d.states, r.Slot) = blockState{alignment: shape.Alignment, pinned: padded || r.Pinned || drawn}
	d.peak = max(d.peak, d.policy.Arena.Mapped)
}

func (d *defragmenter) Touch(slot model.Slot) { d.states[slot].lastUse = d.host.Now() }

// Release frees a block and runs the pass that this may call for. It returns the hole that the
// block first became part of.
func (d *defragmenter) Release(slot model.Slot) freelist.Interval {
	cancelled := d.cancelCopy(slot)
	list, place := d.policy.List, d.policy.Chunks[slot]
	d.freed = min(d.freed+list.Interval(place).Size, units.MaxBytes)
	hole := list.Release(place)
	if cancelled {
		d.endCopy()
	}
	if d.hasThreshold() && d.host.Now() >= d.cooldownEnd && d.policy.Fragmentation() > d.Threshold {
		d.runPass()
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
		if d.runPass() {
			d.awaitPeriod()
		}
	})
}

// worthAPass says whether a pass could gain enough in a pool of this size. Holes that the last pass
// could not close do not count, or pinned blocks would cause one useless pass after another.
func (d *defragmenter) worthAPass(pool units.Bytes) bool {
	gain := min(d.policy.List.HoleBytes(), d.freed)
	return gain > 0 && gain >= d.leastGain(pool)
}

func (d *defragmenter) leastGain(pool units.Bytes) units.Bytes {
	return units.Bytes(d.MinGain * float64(pool))
}

// runPass runs a pass for which no request waits, and reports whether it moved anything.
func (d *defragmenter) runPass() bool {
	if d.copying > 0 || !d.worthAPass(d.policy.List.Top()) {
		return false
	}
	var plan Relocation
	switch d.Defrag {
	case Compact:
		plan, d.freed = d.planner.Compact(d.listBlocks(), heap.Shape{}), 0
	case window:
		plan = d.planner.Gather(d.listBlocks())
	case incremental:
		plan = d.planner.Evacuate(d.listBlocks(), heap.Shape{}, d.Budget)
	}
	d.carryOut(plan)
	d.policy.ReturnTop()
	if len(plan.Moves) == 0 {
		d.freed = 0
	}
	return len(plan.Moves) > 0
}

func (d *defragmenter) MakeRoom(request heap.Shape, spot freelist.Spot) freelist.Spot {
	arena, list := d.policy.Arena, d.policy.List
	moves, maxSize := d.moves, arena.MaxSize()
	d.serving = true
	defer func() { d.serving = false }()
	if spot.Offset+request.Size > maxSize {
		spot = d.awaitCopies(request, spot)
		if list.Top()-list.HoleBytes()+request.Size > maxSize {
			return spot // The live bytes alone leave too little.
		}
	}
	if end := spot.Offset + request.Size; d.OnGrow && !arena.Fixed && end > max(d.peak, arena.Mapped) && d.worthAPass(end) {
		spot = d.avoidGrowth(request, spot)
	}
	if d.OnFailure && spot.Offset+request.Size > maxSize {
		d.retries++
		spot = d.avoidFailure(request, d.awaitCopies(request, spot), maxSize)
	}
	if d.moves > moves {
		arena.Shrink(max(list.Top(), spot.Offset+request.Size))
	}
	return spot
}

// avoidGrowth runs a pass if that keeps the top lower than the spot would.
func (d *defragmenter) avoidGrowth(request heap.Shape, spot freelist.Spot) freelist.Spot {
	if d.Defrag == incremental {
		return d.evacuateBeforeGrowth(request, spot)
	}
	end, blocks := spot.Offset+request.Size, d.listBlocks()
	if d.Defrag == window {
		if plan, ok := d.planner.Window(blocks, request, d.peak); ok {
			return d.serve(plan)
		}
	}
	plan := d.planner.Compact(blocks, request)
	d.freed = 0
	if gain := end - plan.Top; gain <= 0 || gain < d.leastGain(end) {
		return spot
	}
	if d.Defrag == window {
		// The pool must grow. The last pages that compaction would save cost the most moves.
		limit := (plan.Top + d.leastGain(end)/2).RoundUp(d.policy.Arena.Page)
		if cheaper, ok := d.planner.Window(blocks, request, min(limit, end-1)); ok {
			plan, d.freed = cheaper, d.policy.List.HoleBytes()
		}
	}
	return d.serve(plan)
}

// evacuateBeforeGrowth starts a background pass. The host waits for it only if that lowers the top.
func (d *defragmenter) evacuateBeforeGrowth(request heap.Shape, spot freelist.Spot) freelist.Spot {
	if spot = d.awaitCopies(request, spot); spot.Offset+request.Size <= d.peak {
		return spot
	}
	plan := d.planner.Evacuate(d.listBlocks(), request, d.Budget)
	if plan.Top < spot.Offset+request.Size {
		return d.serve(plan)
	}
	if d.carryOut(plan); len(plan.Moves) == 0 {
		d.freed = 0
	}
	return d.policy.List.Find(request.Size, request.Alignment)
}

// avoidFailure looks for a spot that ends within maxSize, whatever the moves cost.
func (d *defragmenter) avoidFailure(request heap.Shape, spot freelist.Spot, maxSize units.Bytes) freelist.Spot {
	switch d.Defrag {
	case Compact:
		if plan := d.planner.Compact(d.listBlocks(), request); plan.Top <= maxSize {
			d.freed = 0
			return d.serve(plan)
		}
	case window:
		if plan, ok := d.planner.Window(d.listBlocks(), request, maxSize); ok {
			return d.serve(plan)
		}
	case incremental:
		for moved := true; moved && spot.Offset+request.Size > maxSize; {
			plan := d.planner.Evacuate(d.listBlocks(), request, d.Budget)
			spot, moved = d.serve(plan), len(plan.Moves) > 0
		}
	}
	return spot
}
