package mover

import (
	"cmp"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/policies/internal/heapcore"
	"github.com/allocsim/allocsim/units"
)

// The values of the defrag option that policies know.
const (
	none    = "none"
	Compact = "compact"
)

// NoThreshold is a fragmentation that is never exceeded.
const NoThreshold = 1

// Options are embedded in the options of a policy that can relocate. The policy declares
// defrag_threshold itself, since buddy gives it another default and a switch.
type Options struct {
	Defrag         string      `option:"defrag" help:"how live blocks are moved"`
	OnFailure      bool        `option:"defrag_on_failure" help:"defragment when a request would fail"`
	OnGrow         bool        `option:"defrag_on_grow" help:"defragment before the pool grows beyond its peak"`
	Period         units.Nanos `option:"defrag_period" help:"defragment at this period of virtual time; 0s is never" max:"1000h" tune:"0s,1ms,10ms,100ms,1s"`
	Cooldown       units.Nanos `option:"defrag_cooldown" help:"time after a pass during which defrag_threshold starts none" max:"1000h" tune:"100us,1ms,10ms,100ms,1s"`
	MinGain        float64     `option:"defrag_min_gain" help:"share of the pool that holes must make up for a pass to run, except at a failure" min:"0" max:"1" tune:"0.001..0.25"`
	Budget         units.Bytes `option:"defrag_budget" help:"most bytes that one incremental pass moves" min:"1" tune:"4MiB..4GiB"`
	PinnedFraction float64     `option:"pinned_fraction" help:"share of blocks that never move, besides those that the trace pins" min:"0" max:"1" tune:"-"`
	PinnedSeed     uint64      `option:"pinned_seed" help:"seed that chooses those blocks" tune:"-"`
	// own are the defragmenter's own options.
	own options.Part
}

// Defaults move nothing.
var Defaults = Options{
	Defrag: none, OnFailure: true, OnGrow: true, Cooldown: 10 * units.Millisecond, MinGain: 0.005, Budget: 256 * units.MiB,
}

// Settings are all that a defragmenter is told.
type Settings struct {
	Options
	// Threshold is the external fragmentation above which a free starts a pass.
	Threshold float64
}

// Enabled reports whether blocks move.
func (o Options) Enabled() bool { return o.Defrag != none }

// chosen returns the defragmenter that Defrag names, or the zero Entry.
func (o Options) chosen() Entry {
	for _, e := range List() {
		if e.Name == o.Defrag {
			return e
		}
	}
	return Entry{}
}

// Choices implements options.Extensible.
func (Options) Choices(key string) []string {
	if key != "defrag" {
		return nil
	}
	names := []string{none}
	for _, e := range List() {
		names = append(names, e.Name)
	}
	return names
}

// Part implements options.Extensible.
func (o *Options) Part() (*options.Part, any) { return &o.own, o.chosen().Defaults }

func (s Settings) hasThreshold() bool { return s.Threshold < NoThreshold }

// Check reports the options that have no effect beside the others.
func (s Settings) Check(r *options.Resolution, poolGrows bool) (err error) {
	needs := func(key string, present bool, what string) {
		if !present && err == nil {
			err = r.NoEffect(key, what)
		}
	}
	if !s.Enabled() {
		for _, option := range options.Describe(&s.Options) {
			needs(option.Key, option.Key == "defrag", Any())
		}
		return err
	}
	beforeFailure := s.OnGrow && poolGrows || s.hasThreshold() || s.Period > 0
	if !beforeFailure && !s.OnFailure {
		return options.Errorf("defrag",
			"defrag has no trigger: set defrag_on_failure, defrag_threshold or defrag_period, or defrag_on_grow on a pool that grows")
	}
	needs("defrag_on_grow", poolGrows || !s.OnGrow, "a pool that grows")
	needs("defrag_min_gain", beforeFailure, "a trigger other than defrag_on_failure")
	needs("defrag_cooldown", s.hasThreshold(), "a defrag_threshold below 1")
	needs("defrag_budget", s.chosen().background, anyOf(func(e Entry) bool { return e.background }))
	needs("pinned_seed", s.PinnedFraction > 0, "a pinned_fraction above 0")
	return err
}

// HeapOptions are the options that the fits share with every policy built like them.
type HeapOptions struct {
	heapcore.ArenaOptions
	Options
	Threshold float64 `option:"defrag_threshold" help:"defragment when a free leaves external fragmentation above this; 1 is never" min:"0" max:"1"`
}

// HeapDefaults move nothing, and HeapVariants are the settings that the conformance suite tries.
var (
	HeapDefaults = HeapOptions{Options: Defaults, Threshold: NoThreshold}
	HeapVariants = []string{
		"preallocate=true",
		"defrag=compact",
		"grow_step=24MiB,defrag=compact",
		"defrag=window,pinned_fraction=0.2,pinned_seed=7",
		"defrag=incremental,defrag_budget=8MiB,defrag_period=50us",
		"defrag=window,defrag_on_grow=false,defrag_threshold=0.4,defrag_cooldown=100us",
	}
)

// Moving returns the settings of the defragmenter.
func (o HeapOptions) Moving() Settings { return Settings{Options: o.Options, Threshold: o.Threshold} }

// Traits returns the traits of a policy with these options.
func (o HeapOptions) Traits() api.Traits {
	return api.Traits{MovesData: o.Enabled(), Packs: o.chosen().packs && o.OnFailure && o.PinnedFraction == 0}
}

// Resolve checks the options against each other.
func (o HeapOptions) Resolve(r *options.Resolution) error { return o.Check(r, !o.Preallocate) }

// Check is Resolve for a policy that has other ways to fix the size of its pool.
func (o HeapOptions) Check(r *options.Resolution, poolGrows bool) error {
	if err := cmp.Or(heapcore.CheckStep(r, poolGrows), o.Moving().Check(r, poolGrows)); err != nil || o.Enabled() {
		return err
	}
	return r.NoEffect("defrag_threshold", Any())
}
