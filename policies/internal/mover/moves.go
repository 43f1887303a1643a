package mover

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/policies/defrag"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// serve carries a plan out to the end, and returns the spot that it made for the request.
func (d *mover) serve(plan draft) freelist.Spot {
	d.carryOut(plan)
	if d.copying > 0 {
		d.host.FinishMoves()
	}
	d.policy.List.MergeHoles()
	return d.spotAt(plan.at, plan.at)
}

// spotAt returns the spot at a free offset. The lowest block that the roster has from end up must be in its place.
func (d *mover) spotAt(offset, end units.Bytes) freelist.Spot {
	above := chunks.None
	if b := d.roster.above(end); b != nil {
		above = cmp.Or(d.destinations[b.Slot], d.policy.Chunks[b.Slot])
	}
	return d.policy.List.SpotAt(offset, above)
}

// awaitCopies ends the background pass, if there is one, and returns the request's spot after it.
func (d *mover) awaitCopies(request defrag.Shape, spot freelist.Spot) freelist.Spot {
	if d.copying == 0 {
		return spot
	}
	d.host.FinishMoves()
	return d.policy.List.Find(request.Size, request.Alignment)
}

// carryOut makes the moves of a plan, or starts them in the background. Holes that touch are
// merged even if nothing moves.
func (d *mover) carryOut(plan draft) {
	list, places, background := d.policy.List, d.policy.Chunks, d.background
	for _, move := range plan.Moves {
		slot, to := move.Slot, d.policy.Arena.Address(move.To)
		if background {
			d.copying++
			d.host.StartMove(slot, to, func() { d.finishCopy(slot) })
		} else {
			d.moves++
			d.host.Move(slot, to)
			list.Release(places[slot])
		}
	}
	list.MergeHoles()

	if background {
		places = d.destinations
	}
	taken := chunks.None
	for _, move := range slices.Backward(plan.rising) {
		size := d.roster.bySlot[move.Slot].Size
		var spot freelist.Spot
		if end := move.To + size; list.Interval(taken).Offset == end {
			spot = list.SpotAt(move.To, taken)
		} else {
			spot = d.spotAt(move.To, end)
		}
		taken = list.Take(spot, size, move.Slot)
		places[move.Slot] = taken
	}
	if len(plan.Moves) > 0 {
		d.passes++
		d.cooldownEnd = d.host.Now() + d.Cooldown
	}
}

func (d *mover) finishCopy(slot model.Slot) {
	d.policy.List.Release(d.policy.Chunks[slot])
	d.policy.Chunks[slot], d.destinations[slot] = d.destinations[slot], chunks.None
	d.moves++
	d.endCopy()
}

// cancelCopy frees the destination of a block that is being copied, and reports whether it was.
func (d *mover) cancelCopy(slot model.Slot) bool {
	if d.destinations[slot] == chunks.None {
		return false
	}
	d.policy.List.Release(d.destinations[slot])
	d.destinations[slot] = chunks.None
	return true
}

// endCopy counts a copy as over, and ends the pass with the last.
func (d *mover) endCopy() {
	if d.copying--; d.copying > 0 {
		return
	}
	d.cooldownEnd = d.host.Now() + d.Cooldown
	if !d.serving {
		d.policy.ReturnTop()
	}
	d.awaitPeriod()
}
