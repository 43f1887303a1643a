package mover

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/policies/defrag"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/trace/model"
)

// serve carries a plan out to the end, and returns the spot that it made for the request.
func (d *mover) serve(plan checkedPlan) freelist.Spot {
	d.carryOut(plan)
	if d.copying > 0 {
		d.host.FinishMoves()
	}
	d.policy.List.MergeHoles()
	return d.policy.List.SpotAt(plan.at, chunks.None)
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
func (d *mover) carryOut(plan checkedPlan) {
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

	// One walk down the list finds every destination.
	downwards := slices.Clone(plan.Moves)
	slices.SortFunc(downwards, func(a, b defrag.Move) int { return cmp.Compare(b.To, a.To) })
	taken := chunks.None
	for _, move := range downwards {
		b := &d.blocks[d.states[move.Slot].index]
		taken = list.Take(list.SpotAt(move.To, taken), b.Size, b.Slot)
		if background {
			d.states[b.Slot].destination = taken
		} else {
			places[b.Slot] = taken
		}
	}
	if len(plan.Moves) > 0 {
		d.passes++
		d.cooldownEnd = d.host.Now() + d.Cooldown
	}
}

func (d *mover) finishCopy(slot model.Slot) {
	state, place := &d.states[slot], &d.policy.Chunks[slot]
	d.policy.List.Release(*place)
	*place, state.destination = state.destination, chunks.None
	d.moves++
	d.endCopy()
}

// cancelCopy frees the destination of a block that is being copied, and reports whether it was.
func (d *mover) cancelCopy(slot model.Slot) bool {
	state := &d.states[slot]
	if state.destination == chunks.None {
		return false
	}
	d.policy.List.Release(state.destination)
	state.destination = chunks.None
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
