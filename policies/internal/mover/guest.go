package mover

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/allocsim/allocsim/policies/defrag"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/units"
)

// guest runs a defragmenter that is not built in. It gets a copy of all the blocks and its plan is
// checked, which takes O(n log n) time for each pass.
type guest struct {
	defragmenter defrag.Defragmenter
	// blocks is the layout that the latest plan refers to, lent the defragmenter's copy of it, and
	// after the layout that the plan leads to.
	blocks, lent []defrag.Block
	after        []freelist.Interval
}

func (g *guest) plan(d *mover, pass defrag.Pass) defrag.Plan {
	g.blocks = g.blocks[:0]
	for c := d.roster.at(0); !c.atTop(); c.pass() {
		g.blocks = append(g.blocks, *c.block())
	}
	g.lent = append(g.lent[:0], g.blocks...)
	d.trial.Clear()
	pass.Blocks, pass.Trial = g.lent, &d.trial
	plan := g.defragmenter.Plan(pass)
	if err := g.layOut(d, plan.Moves); err != nil {
		panic(fmt.Errorf("defragmenter %s: %w", d.Defrag, err))
	}
	return plan
}

// firstEndingAbove returns the index of the lowest block that ends above an offset.
func (g *guest) firstEndingAbove(offset units.Bytes) int {
	return sort.Search(len(g.blocks), func(i int) bool { return g.blocks[i].Offset+g.blocks[i].Size > offset })
}

// layOut fills g.after with the layout that some moves lead to, or says which rule they break.
func (g *guest) layOut(d *mover, moves []defrag.Move) error {
	g.after = g.after[:0]
	for i := range g.blocks {
		g.after = append(g.after, freelist.Interval{Offset: g.blocks[i].Offset, Size: g.blocks[i].Size})
	}
	var bytes units.Bytes
	for _, move := range moves {
		if move.Slot < 0 || int(move.Slot) >= len(d.roster.bySlot) || d.roster.bySlot[move.Slot].Size == 0 {
			return fmt.Errorf("slot %d holds no block of this pass", move.Slot)
		}
		i := g.firstEndingAbove(d.roster.bySlot[move.Slot].Offset)
		if fault := g.faultOfMove(d, i, move.To); fault != "" {
			return fmt.Errorf("the block of %d bytes at offset %d cannot move to %d: %s", g.blocks[i].Size, g.blocks[i].Offset, move.To, fault)
		}
		g.after[i].Offset, bytes = move.To, bytes+g.blocks[i].Size
	}
	if d.background && bytes > d.Budget {
		return fmt.Errorf("it moves %d bytes in one pass, and defrag_budget is %d", bytes, d.Budget)
	}
	slices.SortFunc(g.after, func(a, b freelist.Interval) int { return cmp.Compare(a.Offset, b.Offset) })
	for i := 1; i < len(g.after); i++ {
		if g.after[i].Offset < g.after[i-1].End() {
			return fmt.Errorf("two blocks move to places that overlap at offset %d", g.after[i].Offset)
		}
	}
	return nil
}

// faultOfMove says why block i cannot make a move after those in g.after, or returns "".
func (g *guest) faultOfMove(d *mover, i int, to units.Bytes) string {
	moved := func(j int) bool { return g.after[j].Offset != g.blocks[j].Offset }
	switch b := &g.blocks[i]; {
	case b.Pinned:
		return "it is pinned"
	case moved(i):
		return "it has already moved in this pass"
	case to == b.Offset:
		return "it is already there"
	case to < 0 || to > g.blocks[len(g.blocks)-1].End()-b.Size:
		return "that is below 0 or above the highest block"
	case d.policy.List.FirstPlace(to, b.Size, b.Alignment) != to:
		return "that is not aligned, or crosses from one address range to the next"
	case d.background && to > b.Offset:
		return "a background copy must go down"
	}
	for j := g.firstEndingAbove(to); j < len(g.blocks) && g.blocks[j].Offset < to+g.blocks[i].Size; j++ {
		if d.background || j != i && !moved(j) {
			return fmt.Sprintf("the block at %d is in the way", g.blocks[j].Offset)
		}
	}
	return ""
}
