package policies

import (
	"cmp"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/policies/internal/defrag"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/policies/internal/heap"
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
type fitOptions struct {
	heap.ArenaOptions
	defrag.Options
	Threshold float64 `option:"defrag_threshold" help:"defragment when a free leaves external fragmentation above this; 1 is never" min:"0" max:"1"`
}

var (
	defaultFit  = fitOptions{Options: defrag.Defaults, Threshold: defrag.NoThreshold}
	fitVariants = []string{
		"preallocate=true",
		"defrag=compact",
		"grow_step=24MiB,defrag=compact",
		"defrag=window,pinned_fraction=0.2,pinned_seed=7",
		"defrag=incremental,defrag_budget=8MiB,defrag_period=50us",
		"defrag=window,defrag_on_grow=false,defrag_threshold=0.4,defrag_cooldown=100us",
	}
)

func init() {
	register := func(name, summary string, index func() freelist.Index) {
		Register(Definition[fitOptions]{
			Name: name, Summary: summary, Defaults: defaultFit, Traits: fitOptions.traits, Variants: fitVariants,
			New: func(env Env, o fitOptions) (Policy, error) {
				return defrag.NewHeap(env, heap.Rules{Index: index()}, o.ArenaOptions, o.moving())
			},
		})
	}
	register("best-fit", "the smallest hole that fits, in one growing arena", freelist.BestFit)
	register("first-fit", "the lowest hole that fits, in one growing arena", freelist.FirstFit)
	register("worst-fit", "the largest hole, in one growing arena", freelist.WorstFit)
}

func (o fitOptions) moving() defrag.Settings {
	return defrag.Settings{Options: o.Options, Threshold: o.Threshold}
}

func (o fitOptions) traits() Traits { return Traits{MovesData: o.moving().Enabled()} }

func (o fitOptions) Resolve(r *options.Resolution) error { return o.check(r, !o.Preallocate) }

func (o fitOptions) check(r *options.Resolution, poolGrows bool) error {
	if err := cmp.Or(heap.CheckStep(r, poolGrows), o.moving().Check(r, poolGrows)); err != nil || o.Enabled() {
		return err
	}
	return r.NoEffect("defrag_threshold", defrag.Any)
}
