package policies

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/defrag"
	"github.com/allocsim/allocsim/internal/freelist"
	"github.com/allocsim/allocsim/trace"
)

// survey lists the blocks from the bottom up, for a plan. No copy may be under way.
func (d *defragmenter) survey() []defrag.Block {
	d.blocks = d.blocks[:0]
	for slot, run := range d.policy.list.Blocks() {
		t := &d.tenants[slot]
		d.blocks = append(d.blocks, defrag.Block{
			Shape:  defrag.Shape{Size: run.Size, Alignment: t.alignment},
			Offset: run.Offset, LastUse: t.lastUse, Slot: slot, Pinned: t.pinned,
		})
	}
	slices.Reverse(d.blocks)
	return d.blocks
}

// serve carries a plan out to the end, and returns the spot that it made for the request.
func (d *defragmenter) serve(plan defrag.Plan) freelist.Spot {
	d.carryOut(plan)
	if d.copying > 0 {
		d.host.FinishMoves()
	}
	d.policy.list.MergeHoles()
	return d.policy.list.SpotAt(plan.At, chunks.None)
}

// awaitCopies ends the background pass, if there is one, and returns the request's spot after it.
func (d *defragmenter) awaitCopies(request defrag.Shape, spot freelist.Spot) freelist.Spot {
	if d.copying == 0 {
		return spot
	}
	d.host.FinishMoves()
	return d.policy.list.Find(request.Size, request.Alignment)
}

// carryOut makes the moves of a plan, or starts them in the background. Holes that touch are
// merged even if nothing moves.
func (d *defragmenter) carryOut(plan defrag.Plan) {
	list, homes, background := d.policy.list, d.policy.homes, d.Defrag == defragIncremental
	for _, move := range plan.Moves {
		slot, to := d.blocks[move.Block].Slot, d.policy.heap.address(move.To)
		if background {
			d.copying++
			d.host.StartMove(slot, to, func() { d.finishCopy(slot) })
		} else {
			d.moves++
			d.host.Move(slot, to)
			list.Release(homes[slot])
		}
	}
	list.MergeHoles()

	// One walk down the list finds every destination.
	slices.SortFunc(plan.Moves, func(a, b defrag.Move) int { return cmp.Compare(b.To, a.To) })
	taken := chunks.None
	for _, move := range plan.Moves {
		b := &d.blocks[move.Block]
		taken = list.Take(list.SpotAt(move.To, taken), b.Size, b.Slot)
		if background {
			d.tenants[b.Slot].destination = taken
		} else {
			homes[b.Slot] = taken
		}
	}
	if len(plan.Moves) > 0 {
		d.passes++
		d.cooled = d.host.Now() + d.Cooldown
	}
}

func (d *defragmenter) finishCopy(slot trace.Slot) {
	t, home := &d.tenants[slot], &d.policy.homes[slot]
	d.policy.list.Release(*home)
	*home, t.destination = t.destination, chunks.None
	d.moves++
	d.endCopy()
}

// cancelCopy frees the destination of a block that is being copied, and reports whether it was.
func (d *defragmenter) cancelCopy(slot trace.Slot) bool {
	t := &d.tenants[slot]
	if t.destination == chunks.None {
		return false
	}
	d.policy.list.Release(t.destination)
	t.destination = chunks.None
	return true
}

// endCopy counts a copy as over, and ends the pass with the last.
func (d *defragmenter) endCopy() {
	if d.copying--; d.copying > 0 {
		return
	}
	d.cooled = d.host.Now() + d.Cooldown
	if !d.serving {
		d.policy.returnTop()
	}
	d.awaitPeriod()
}
