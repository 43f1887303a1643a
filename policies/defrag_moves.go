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
	if d.policy.list.Rules().NoMerge {
		d.rebuild(d.survey()) // The plan counts on the vacated places having merged.
	}
	return d.policy.list.SpotAt(plan.At)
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
	for _, move := range plan.Moves {
		slot, to := d.blocks[move.Block].Slot, d.policy.heap.address(move.To)
		if d.Defrag == defragIncremental {
			d.copying++
			d.host.StartMove(slot, to, func() { d.finishCopy(slot) })
			d.blocks = append(d.blocks, d.blocks[move.Block])
			d.blocks[len(d.blocks)-1].Offset = move.To
		} else {
			d.moves++
			d.host.Move(slot, to)
			d.blocks[move.Block].Offset = move.To
		}
	}
	if len(plan.Moves) == 0 && !d.policy.list.Rules().NoMerge {
		return
	}
	d.rebuild(d.blocks)
	d.passes++
	d.cooled = d.host.Now() + d.Cooldown
}

// rebuild makes the policy adopt a layout. Of a block that is listed twice, the lower place is the
// destination of its copy.
func (d *defragmenter) rebuild(blocks []defrag.Block) {
	slices.SortFunc(blocks, func(a, b defrag.Block) int { return cmp.Compare(a.Offset, b.Offset) })
	list, homes := d.policy.list, d.policy.homes
	list.Clear()
	for i := range blocks {
		homes[blocks[i].Slot] = chunks.None
	}
	for i := range blocks {
		b := &blocks[i]
		d.tenants[b.Slot].destination = homes[b.Slot]
		homes[b.Slot] = list.Take(list.Above(b.Offset), b.Size, b.Slot)
	}
}

func (d *defragmenter) finishCopy(slot trace.Slot) {
	t, home := &d.tenants[slot], &d.policy.homes[slot]
	d.policy.list.Release(*home)
	*home, t.destination = t.destination, chunks.None
	d.moves++
	if d.copying--; d.copying == 0 {
		d.cooled = d.host.Now() + d.Cooldown
		if !d.serving {
			d.policy.returnTop()
		}
		d.awaitPeriod()
	}
}

func (d *defragmenter) cancelCopy(slot trace.Slot) {
	if t := &d.tenants[slot]; t.destination != chunks.None {
		d.policy.list.Release(t.destination)
		t.destination = chunks.None
		d.copying--
	}
}
