package defrag

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/policies/internal/heap"
	"github.com/allocsim/allocsim/units"
)

// Evacuate moves blocks, the highest first, each to the lowest hole that fits it, and at most
// budget bytes in all. No destination overlaps any block's old place, so all the copies can be under
// way at once while the program goes on.
func (p *Planner) Evacuate(blocks []Block, request heap.Shape, budget units.Bytes) Relocation {
	p.trial.Clear()
	sources := make([]chunks.ID, len(blocks))
	order := make([]int, 0, len(blocks))
	for i := range blocks {
		b := &blocks[i]
		sources[i] = p.trial.Take(p.trial.Above(b.Offset), b.Size, b.Slot)
		if !b.Pinned {
			order = append(order, i)
		}
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Or(cmp.Compare(blocks[i].LastUse, blocks[j].LastUse), j-i) })

	var plan Relocation
	for _, i := range order {
		b := &blocks[i]
		if plan.Bytes+b.Size > budget {
			continue
		}
		if spot := p.trial.Find(b.Size, b.Alignment); spot.Offset < b.Offset {
			p.trial.Take(spot, b.Size, b.Slot)
			plan.add(blocks, i, spot.Offset)
		}
	}
	for _, move := range plan.Moves {
		p.trial.Release(sources[move.Block])
	}
	p.finish(&plan, request)
	return plan
}
