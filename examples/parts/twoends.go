package main

import (
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/heap"
	"github.com/allocsim/allocsim/units"
)

// twoEnds is best fit that cuts small blocks from the high end of a hole and large ones from the
// low end, so that a small block is less often left between two large holes.
type twoEnds struct {
	Small units.Bytes `option:"small" min:"4KiB" max:"256MiB" help:"blocks below this size take the high end"`
}

func (rule twoEnds) Place(r policies.Request, holes *heap.Holes) heap.Spot {
	if r.Size < rule.Small {
		return holes.Smallest().High()
	}
	return holes.Smallest().Low()
}

func init() {
	policies.Register(heap.Define(heap.Definition[twoEnds]{
		Name:     "two-ends",
		Summary:  "best fit, with small and large blocks at opposite ends of a hole",
		Defaults: twoEnds{Small: 16 * units.MiB},
		Variants: []string{"small=64KiB"},
		New:      func(_ policies.Env, rule twoEnds) heap.Rule { return rule },
	}))
}
