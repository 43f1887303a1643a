package mover

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/policies/defrag"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/units"
)

// checkedPlan is a plan that is safe to carry out.
type checkedPlan struct {
	defrag.Plan
	// at is where the request goes after the moves, and top is the arena's top with it in place.
	at, top units.Bytes
}

// plan completes a pass, puts it to the defragmenter and checks the answer. No copy may be under way.
func (d *mover) plan(pass defrag.Pass) checkedPlan {
	d.listBlocks()
	d.trial.Clear()
	d.lent = append(d.lent[:0], d.blocks...)
	pass.Blocks, pass.Trial = d.lent, &d.trial
	pass.MinGain, pass.Page, pass.Budget = d.leastGain(pass.Top), d.policy.Arena.Page, d.Budget
	plan := checkedPlan{Plan: d.defragmenter.Plan(pass)}
	if err := d.layOut(plan.Moves); err != nil {
		panic(fmt.Errorf("defragmenter %s: %w", d.Defrag, err))
	}

	request, end, found := pass.Request, units.Bytes(0), pass.Request.Size == 0
	for _, block := range d.after {
		if !found && block.Offset-end >= request.Size {
			plan.at = d.policy.List.FirstPlace(end, request.Size, request.Alignment)
			found = plan.at+request.Size <= block.Offset
		}
		end = block.End()
	}
	if !found {
		plan.at = d.policy.List.FirstPlace(end, request.Size, request.Alignment)
	}
	plan.top = max(end, plan.at+request.Size)
	return plan
}

// listBlocks lists the blocks from the bottom up.
func (d *mover) listBlocks() {
	d.blocks = d.blocks[:0]
	for slot, at := range d.policy.List.Blocks() {
		state := &d.states[slot]
		d.blocks = append(d.blocks, defrag.Block{
			Shape:  defrag.Shape{Size: at.Size, Alignment: state.alignment},
			Offset: at.Offset, Ordinal: state.ordinal, Site: state.site, Slot: slot, LastUse: state.lastUse, Pinned: state.pinned,
		})
	}
	slices.Reverse(d.blocks)
	for i := range d.blocks {
		d.states[d.blocks[i].Slot].index = int32(i)
	}
}

// layOut fills d.after with the layout that some moves lead to, or says which rule they break.
func (d *mover) layOut(moves []defrag.Move) error {
	d.after = d.after[:0]
	for i := range d.blocks {
		d.after = append(d.after, freelist.Interval{Offset: d.blocks[i].Offset, Size: d.blocks[i].Size})
	}
	var bytes units.Bytes
	for _, move := range moves {
		i := len(d.blocks)
		if move.Slot >= 0 && int(move.Slot) < len(d.states) {
			i = int(d.states[move.Slot].index)
		}
		if i >= len(d.blocks) || d.blocks[i].Slot != move.Slot {
			return fmt.Errorf("slot %d holds no block of this pass", move.Slot)
		}
		if fault := d.faultOfMove(i, move.To); fault != "" {
			return fmt.Errorf("the block of %d bytes at offset %d cannot move to %d: %s", d.blocks[i].Size, d.blocks[i].Offset, move.To, fault)
		}
		d.after[i].Offset, bytes = move.To, bytes+d.blocks[i].Size
	}
	if d.background && bytes > d.Budget {
		return fmt.Errorf("it moves %d bytes in one pass, and defrag_budget is %d", bytes, d.Budget)
	}
	slices.SortFunc(d.after, func(a, b freelist.Interval) int { return cmp.Compare(a.Offset, b.Offset) })
	for i := 1; i < len(d.after); i++ {
		if d.after[i].Offset < d.after[i-1].End() {
			return fmt.Errorf("two blocks move to places that overlap at offset %d", d.after[i].Offset)
		}
	}
	return nil
}

// faultOfMove says why block i cannot make a move after those in d.after, or returns "".
func (d *mover) faultOfMove(i int, to units.Bytes) string {
	moved := func(j int) bool { return d.after[j].Offset != d.blocks[j].Offset }
	switch b := &d.blocks[i]; {
	case b.Pinned:
		return "it is pinned"
	case moved(i):
		return "it has already moved in this pass"
	case to == b.Offset:
		return "it is already there"
	case to < 0 || to > d.blocks[len(d.blocks)-1].End()-b.Size:
		return "that is below 0 or above the highest block"
	case d.policy.List.FirstPlace(to, b.Size, b.Alignment) != to:
		return "that is not aligned, or crosses from one address range to the next"
	case d.background && to > b.Offset:
		return "a background copy must go down"
	}
	first := sort.Search(len(d.blocks), func(j int) bool { return d.blocks[j].Offset+d.blocks[j].Size > to })
	for j := first; j < len(d.blocks) && d.blocks[j].Offset < to+d.blocks[i].Size; j++ {
		if d.background || j != i && !moved(j) {
			return fmt.Sprintf("the block at %d is in the way", d.blocks[j].Offset)
		}
	}
	return ""
}

// trial implements defrag.Trial.
type trial struct {
	list *freelist.List
	// found is the spot that Lowest last returned, which is good while fresh is set.
	found freelist.Spot
	fresh bool
}

func (t *trial) Lowest(shape defrag.Shape) units.Bytes {
	if shape.Size <= 0 {
		return 0
	}
	t.found, t.fresh = t.list.Find(shape.Size, max(shape.Alignment, 1)), true
	return t.found.Offset
}

func (t *trial) Take(offset, size units.Bytes) {
	if size <= 0 {
		return
	}
	if !t.fresh || t.found.Offset != offset {
		t.found = t.list.SpotAt(max(offset, 0), chunks.None)
	}
	if offset < 0 || !t.list.IsFree(t.found, size) {
		panic(fmt.Errorf("the %d bytes at offset %d of the trial layout are not free", size, offset))
	}
	t.list.Take(t.found, size, 0)
	t.fresh = false
}

func (t *trial) Top() units.Bytes { return t.list.Top() }

func (t *trial) Clear() {
	t.list.Clear()
	t.fresh = false
}
