package policies

import (
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/policies/internal/heapcore"
	"github.com/allocsim/allocsim/policies/internal/mover"
)

// The fits keep the holes between blocks in one index and differ in the hole that they choose:
//
//	best-fit   the smallest that fits, the lowest among equals
//	first-fit  the lowest that fits
//	worst-fit  the largest, the lowest among equals
//
// The block takes the low end and the remainder stays a hole. If no hole fits, the block goes on top.
// A freed block merges with its free neighbours at once.
//
// Invariants: no two holes touch; the space above the top is not a hole, so placement does not
// depend on capacity. Each operation takes expected O(log n) time for n holes.
func init() {
	register := func(name, summary string, index func() freelist.Index) {
		Register(Definition[mover.HeapOptions]{
			Name: name, Summary: summary, Defaults: mover.HeapDefaults, Traits: mover.HeapOptions.Traits, Variants: mover.HeapVariants,
			New: func(env Env, o mover.HeapOptions) (Policy, error) {
				return mover.NewHeap(env, heapcore.Rules{Index: index()}, o.ArenaOptions, o.Moving())
			},
		})
	}
	register("best-fit", "the smallest hole that fits, in one growing arena", freelist.BestFit)
	register("first-fit", "the lowest hole that fits, in one growing arena", func() freelist.Index { return freelist.FirstFit() })
	register("worst-fit", "the largest hole, in one growing arena", freelist.WorstFit)
}
