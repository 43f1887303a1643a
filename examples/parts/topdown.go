package main

import (
	"slices"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/defrag"
)

// topDown lowers the top of the arena: it moves the highest block into the lowest hole that fits
// it, then the next, and stops at the first that cannot move.
type topDown struct {
	MaxMoves int `option:"max_moves" min:"1" max:"1024" help:"most blocks that one pass moves"`
}

func (d topDown) Plan(pass defrag.Pass) (plan defrag.Plan) {
	for _, block := range pass.Blocks {
		pass.Trial.Take(block.Offset, block.Size)
	}
	for _, block := range slices.Backward(pass.Blocks) {
		to := pass.Trial.Lowest(block.Shape)
		if block.Pinned || to > block.Offset || len(plan.Moves) == d.MaxMoves {
			break
		}
		pass.Trial.Take(to, block.Size)
		plan.Moves = append(plan.Moves, defrag.Move{Slot: block.Slot, To: to})
	}
	return plan
}

func init() {
	policies.RegisterDefragmenter(defrag.Definition[topDown]{
		Name:     "top-down",
		Summary:  "moves the highest blocks into the lowest holes",
		Defaults: topDown{MaxMoves: 16},
		Variants: []string{"max_moves=1"},
		New:      func(d topDown) defrag.Defragmenter { return d },
	})
}
