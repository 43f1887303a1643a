package policies

import (
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/units"
)

// The values of the defrag option.
const (
	defragNone        = "none"
	defragCompact     = "compact"
	defragWindow      = "window"
	defragIncremental = "incremental"
)

// anyDefrag is what an option needs if only a defragmenter reads it.
const anyDefrag = "defrag=compact, window or incremental"

// noThreshold is a fragmentation that is never exceeded.
const noThreshold = 1

// defragOptions are embedded in the options of a policy that can relocate. The policy declares
// defrag_threshold itself, since buddy gives it another default and a switch.
type defragOptions struct {
	Defrag         string      `option:"defrag" help:"how live blocks are moved" choices:"none,compact,window,incremental"`
	OnFailure      bool        `option:"defrag_on_failure" help:"defragment when a request would fail"`
	OnGrow         bool        `option:"defrag_on_grow" help:"defragment before the pool grows beyond its peak"`
	Period         units.Nanos `option:"defrag_period" help:"defragment at this period of virtual time; 0s is never" max:"1000h"`
	Cooldown       units.Nanos `option:"defrag_cooldown" help:"time after a pass during which defrag_threshold starts none" max:"1000h"`
	MinGain        float64     `option:"defrag_min_gain" help:"share of the pool that holes must make up for a pass to run, except at a failure" min:"0" max:"1"`
	Budget         units.Bytes `option:"defrag_budget" help:"most bytes that one incremental pass moves" min:"1"`
	PinnedFraction float64     `option:"pinned_fraction" help:"share of blocks that never move, besides those that the trace pins" min:"0" max:"1"`
	PinnedSeed     uint64      `option:"pinned_seed" help:"seed that chooses those blocks"`
}

var defaultDefrag = defragOptions{
	Defrag: defragNone, OnFailure: true, OnGrow: true, Cooldown: 10 * units.Millisecond, MinGain: 0.005, Budget: 256 * units.MiB,
}

// defragSettings are all that a defragmenter is told.
type defragSettings struct {
	defragOptions
	threshold float64
}

func (s defragSettings) enabled() bool      { return s.Defrag != defragNone }
func (s defragSettings) hasThreshold() bool { return s.threshold < noThreshold }

// validate refuses an option that could have no effect beside the others.
func (s defragSettings) validate(poolGrows bool) error {
	if !s.enabled() {
		if changed := options.Changed(options.Describe(&defaultDefrag), options.Describe(&s.defragOptions)); changed != nil {
			return withoutEffect(changed[0].Key, anyDefrag)
		}
		if s.hasThreshold() {
			return withoutEffect("defrag_threshold", anyDefrag)
		}
		return nil
	}
	beforeFailure := s.OnGrow && poolGrows || s.hasThreshold() || s.Period > 0
	switch {
	case !beforeFailure && !s.OnFailure:
		return &options.Error{Key: "defrag", Err: errors.New(
			"defrag has no trigger: set defrag_on_failure, defrag_threshold or defrag_period, or defrag_on_grow on a pool that grows")}
	case !beforeFailure && s.MinGain != defaultDefrag.MinGain:
		return withoutEffect("defrag_min_gain", "a trigger other than defrag_on_failure")
	case !s.hasThreshold() && s.Cooldown != defaultDefrag.Cooldown:
		return withoutEffect("defrag_cooldown", "a defrag_threshold below 1")
	case s.Defrag != defragIncremental && s.Budget != defaultDefrag.Budget:
		return withoutEffect("defrag_budget", "defrag=incremental")
	case s.PinnedFraction == 0 && s.PinnedSeed != defaultDefrag.PinnedSeed:
		return withoutEffect("pinned_seed", "a pinned_fraction above 0")
	}
	return nil
}

func withoutEffect(key, needed string) error {
	return &options.Error{Key: key, Err: fmt.Errorf("option %s has no effect without %s", key, needed)}
}
