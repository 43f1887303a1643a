// Package mover moves the live blocks of a heapcore.Policy. It decides when a pass runs, has a
// registered defragmenter plan it, and carries the plan out.
//
// Between passes, each operation takes constant time. Besides its planning, a pass takes O(log n)
// time among n blocks for each that it moves, and for each that came or went since the last.
//
// Invariants: at most one pass is under way; a block that is being copied holds both its places.
package mover

import (
	"math/rand/v2"
	"slices"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/policies/defrag"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/policies/internal/heapcore"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// mover is the heapcore.Mover.
type mover struct {
	Settings
	policy       *heapcore.Policy
	host         api.Host
	defragmenter planFunc
	background   bool
	roster       *roster
	trial        trial
	// destinations has, by slot, the second place of a block that is being copied.
	destinations []chunks.ID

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

// NewHeap returns a heapcore.Policy whose blocks move as the settings say, if at all.
func NewHeap(env api.Env, rules heapcore.Rules, o heapcore.ArenaOptions, s Settings) (*heapcore.Policy, error) {
	rules.Measured = rules.Measured || s.hasThreshold()
	p, err := heapcore.New(env, rules, o)
	if err != nil || !s.Enabled() {
		return p, err
	}
	if rules.Lowest == nil {
		rules.Lowest, rules.RoomIn = freelist.FirstFit, wholeHole
	}
	chosen := s.chosen()
	p.Mover = &mover{
		Settings: s, policy: p, host: env.Host, background: chosen.background, defragmenter: chosen.start(s.own.Values(chosen.Defaults)),
		roster: &roster{roomIn: rules.RoomIn}, trial: trial{list: freelist.New(rules.Lowest(), freelist.Rules{Span: p.Arena.Span, End: p.Arena.Limit})},
	}
	return p, nil
}

func wholeHole(hole freelist.Interval) units.Bytes { return hole.Size }

func (d *mover) Stats() api.Stats {
	return api.Stats{Retries: d.retries, Other: map[string]float64{"defrag_passes": float64(d.passes)}}
}

func (d *mover) Placed(r api.Request, shape defrag.Shape) {
	var random rand.PCG
	random.Seed(d.PinnedSeed, uint64(r.Ordinal))
	drawn := float64(random.Uint64()>>11) < d.PinnedFraction*(1<<53)
	// A block that was made longer to be aligned would be aligned differently elsewhere.
	padded := !d.policy.Arena.Aligns(r.Alignment)
	*d.roster.edit(r.Slot) = defrag.Block{
		Shape: shape, Offset: d.policy.List.Interval(d.policy.Chunks[r.Slot]).Offset,
		Ordinal: r.Ordinal, Site: d.host.Site(), Slot: r.Slot, Pinned: padded || r.Pinned || drawn,
	}
	*slots.At(&d.destinations, r.Slot) = chunks.None
	d.peak = max(d.peak, d.policy.Arena.Mapped)
}

func (d *mover) Touch(slot model.Slot) { d.roster.edit(slot).LastUse = d.host.Now() }

// Release frees a block and runs the pass that this may call for. It returns the hole that the
// block first became part of.
func (d *mover) Release(slot model.Slot) freelist.Interval {
	cancelled := d.cancelCopy(slot)
	list, place := d.policy.List, d.policy.Chunks[slot]
	d.freed = min(d.freed+list.Interval(place).Size, units.MaxBytes)
	hole := list.Release(place)
	d.roster.edit(slot).Size = 0
	if cancelled {
		d.endCopy()
	}
	if d.hasThreshold() && d.host.Now() >= d.cooldownEnd && d.policy.Fragmentation() > d.Threshold {
		d.runPass()
	}
	d.awaitPeriod()
	return hole
}

func (d *mover) awaitPeriod() {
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
func (d *mover) worthAPass(pool units.Bytes) bool {
	gain := min(d.policy.List.HoleBytes(), d.freed)
	return gain > 0 && gain >= d.leastGain(pool)
}

func (d *mover) leastGain(pool units.Bytes) units.Bytes {
	return units.Bytes(d.MinGain * float64(pool))
}

// runPass runs a pass for which no request waits, and reports whether it moved anything.
func (d *mover) runPass() bool {
	if d.copying > 0 || !d.worthAPass(d.policy.List.Top()) {
		return false
	}
	plan := d.draft(d.plan(defrag.Pass{Reason: defrag.Upkeep}), defrag.Shape{})
	d.carryOut(plan)
	d.policy.ReturnTop()
	if len(plan.Moves) == 0 || plan.Thorough {
		d.freed = 0
	}
	return len(plan.Moves) > 0
}

func (d *mover) MakeRoom(request defrag.Shape, spot freelist.Spot) freelist.Spot {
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
func (d *mover) avoidGrowth(request defrag.Shape, spot freelist.Spot) freelist.Spot {
	if d.background {
		return d.copyBeforeGrowth(request, spot)
	}
	end := spot.Offset + request.Size
	proposed := d.plan(defrag.Pass{Reason: defrag.Growth, Request: request, Top: end, Goal: d.peak})
	// Most thorough plans that gain too little show it by a high destination, before the cost of a draft.
	highest := end - d.leastGain(end)
	tooHigh := func(move defrag.Move) bool { return move.To > highest }
	if proposed.Thorough && slices.ContainsFunc(proposed.Moves, tooHigh) {
		d.freed = 0
		return spot
	}
	plan := d.draft(proposed, request)
	switch gain := end - plan.top; {
	case gain <= 0 || plan.Thorough && gain < d.leastGain(end):
		d.freed = 0
		d.drop(plan)
		return spot
	case plan.Thorough:
		d.freed = 0
	case plan.top > d.peak:
		d.freed = d.policy.List.HoleBytes() // The pool grows with holes left that a later pass may close.
	}
	return d.serve(plan)
}

// copyBeforeGrowth starts a background pass. The host waits for it only if that lowers the top.
func (d *mover) copyBeforeGrowth(request defrag.Shape, spot freelist.Spot) freelist.Spot {
	spot = d.awaitCopies(request, spot)
	end := spot.Offset + request.Size
	if end <= d.peak {
		return spot
	}
	plan := d.draft(d.plan(defrag.Pass{Reason: defrag.Growth, Request: request, Top: end, Goal: d.peak}), request)
	if plan.Thorough {
		d.freed = 0
	}
	if plan.top < end {
		return d.serve(plan)
	}
	if d.carryOut(plan); len(plan.Moves) == 0 {
		d.freed = 0
	}
	return d.policy.List.Find(request.Size, request.Alignment)
}

// avoidFailure looks for a spot that ends within maxSize, whatever the moves cost. Background passes
// are bounded by their budget, so they follow one another; they end because blocks only go down.
func (d *mover) avoidFailure(request defrag.Shape, spot freelist.Spot, maxSize units.Bytes) freelist.Spot {
	for again := true; again && spot.Offset+request.Size > maxSize; {
		plan := d.draft(d.plan(defrag.Pass{Reason: defrag.Failure, Request: request, Top: spot.Offset + request.Size, Goal: maxSize}), request)
		if !d.background && plan.top > maxSize {
			d.drop(plan)
			break
		}
		if plan.Thorough {
			d.freed = 0
		}
		spot, again = d.serve(plan), len(plan.Moves) > 0
	}
	return spot
}
