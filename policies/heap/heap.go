// Package heap makes a whole policy from a placement rule:
//
//	policies.Register(heap.Define(heap.Definition[options]{Name: "mine", New: newRule}))
//
// The policy keeps one arena that grows as best-fit's does. It splits and merges holes, gives its
// top back at an empty_cache, runs on several streams, and takes best-fit's options beside the rule's
// own, every defragmenter included. The rule only chooses among the holes.
package heap

import (
	"maps"
	"slices"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/policies/internal/heapcore"
	"github.com/allocsim/allocsim/policies/internal/mover"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Rule chooses where blocks go. One value serves one run, on one goroutine. It may also implement
// Watcher, and api's FreeWatcher, SyncWatcher and Reporter.
type Rule interface {
	// Place returns a spot in one of the holes, or the zero Spot for the top of the arena. If the arena
	// must grow for that, a defragmenter may find the request another place, or it may fail.
	Place(api.Request, *Holes) Spot
}

// Watcher is a Rule that follows the lives of blocks.
type Watcher interface {
	// Placed tells of a request that was served, and Freed of a free that has completed.
	Placed(api.Request)
	Freed(model.Slot)
}

// Definition describes a rule whose options are the struct O. Its fields are those of [api.Definition].
type Definition[O any] struct {
	Name, Summary string
	Defaults      O
	// New starts the rule for one run. Of the Env, a rule reads the sizes, and asks Host for the time,
	// the call site and the phase; it leaves the driver and the moving of blocks to the heap.
	New      func(api.Env, O) Rule
	Variants []string
}

// allOptions are a rule's options and the heap's.
type allOptions[O any] struct {
	Rule O `options:"inline"`
	mover.HeapOptions
}

func (o *allOptions[O]) Validate() error { return options.Validate(&o.Rule) }

// Define returns the policy that places blocks by a rule, for policies.Register. The type of its
// options is no part of the interface.
func Define[O any](d Definition[O]) api.Definition[allOptions[O]] {
	policy := api.Definition[allOptions[O]]{
		Name: d.Name, Summary: d.Summary, Variants: slices.Concat(d.Variants, mover.HeapVariants),
		Defaults: allOptions[O]{Rule: d.Defaults, HeapOptions: mover.HeapDefaults},
		// A rule may lengthen blocks, so its policy cannot promise Packs.
		Traits: func(o allOptions[O]) api.Traits { return api.Traits{MovesData: o.Enabled()} },
	}
	if d.New != nil { // or else Register refuses it
		policy.New = func(env api.Env, o allOptions[O]) (api.Policy, error) {
			return newRuled(env, d.New(env, o.Rule), o.HeapOptions)
		}
	}
	return policy
}

// ruled is a heap in which a Rule chooses the spots.
type ruled struct {
	*heapcore.Policy
	rule    Rule
	watcher Watcher // nil if the rule is none
	holes   Holes
}

func newRuled(env api.Env, rule Rule, o mover.HeapOptions) (api.Policy, error) {
	p, index := &ruled{rule: rule}, &freelist.Gauge{Index: freelist.FirstFit()}
	core, err := mover.NewHeap(env, heapcore.Rules{Index: index, Choose: p.choose}, o.ArenaOptions, o.Moving())
	if err != nil {
		return nil, err
	}
	p.Policy, p.holes = core, Holes{list: core.List, index: index}
	p.watcher, _ = rule.(Watcher)
	return p, nil
}

func (p *ruled) choose(r api.Request, shape heapcore.Shape) (_ freelist.Spot, size units.Bytes) {
	p.holes.shape = shape
	p.holes.turn++
	chosen := p.rule.Place(r, &p.holes)
	switch spot := chosen.spot; {
	case chosen == Spot{}:
		return p.List.Above(p.List.FirstPlace(p.List.Top(), shape.Size, shape.Alignment)), shape.Size
	case chosen.turn != p.holes.turn:
		panic("the rule returned a spot that it found for an earlier request")
	case chosen.whole:
		return spot, min(p.List.Hole(spot).End()-spot.Offset, p.Arena.UntilBoundary(spot.Offset))
	}
	return chosen.spot, shape.Size
}

func (p *ruled) Alloc(r api.Request) (api.Placement, error) {
	placement, err := p.Policy.Alloc(r)
	if err == nil && p.watcher != nil {
		p.watcher.Placed(r)
	}
	return placement, err
}

func (p *ruled) Free(b api.Block) {
	p.Remove(b.Slot)
	if p.watcher != nil {
		p.watcher.Freed(b.Slot)
	}
}

func (p *ruled) FreeRequested(b api.Block) {
	if watcher, ok := p.rule.(api.FreeWatcher); ok {
		watcher.FreeRequested(b)
	}
}

func (p *ruled) Synchronized() {
	if watcher, ok := p.rule.(api.SyncWatcher); ok {
		watcher.Synchronized()
	}
}

// Stats adds the defragmenter's statistics to the rule's.
func (p *ruled) Stats() api.Stats {
	moving := p.Policy.Stats()
	reporter, ok := p.rule.(api.Reporter)
	if !ok {
		return moving
	}
	stats, other := reporter.Stats(), map[string]float64{}
	maps.Copy(other, stats.Other)
	maps.Copy(other, moving.Other)
	stats.Retries, stats.Other = stats.Retries+moving.Retries, other
	return stats
}
