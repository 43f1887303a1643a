// Package sweep runs every combination of an experiment's traces and settings, in parallel, and
// keeps the results in a folder so that a broken sweep resumes and shards can be merged.
//
// Runs are numbered in the order of the grid, and tables list them in that order. The tables are
// the same whatever the number of workers, the sharding or the interruptions.
package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

// DefaultMaxRuns bounds a sweep unless the user raises it, since a few lists multiply quickly.
const DefaultMaxRuns = 100_000

// Grid is all the combinations that a sweep runs. Every list is an axis; an empty one leaves the choice to the simulator.
type Grid struct {
	Name, Question string
	Sources        []Source
	Hardware       []Hardware
	Capacities     []parse.CapacityChoice
	Limits         []units.Bytes
	// Spills apply to the devices that have SRAM.
	Spills   []sim.Spill
	Policies []policies.Spec
	// Baseline, unless it is zero, is the one of Policies that the others are set against.
	Baseline policies.Spec
	// KV, if set, makes the Sources logs of requests, and the runs those of KV caches.
	KV *KVGrid

	Check, KeepGoing, Repack, Allocations bool
}

// Resolve makes the grid ready to run: it drops what is listed twice, with a warning each, gives
// traces of one name different names, and refuses a grid of more than maxRuns runs.
func (g *Grid) Resolve(maxRuns int) (warnings []string, err error) {
	g.Sources = unique(g.Sources, "trace", Source.String, &warnings)
	g.Hardware = unique(g.Hardware, "hardware", func(h Hardware) string { return cmp.Or(h.Path, h.Profile.Name) }, &warnings)
	g.Capacities = unique(g.Capacities, "capacity", parse.CapacityChoice.String, &warnings)
	g.Limits = unique(g.Limits, "limit", parse.FormatLimit, &warnings)
	g.Spills = unique(g.Spills, "spill", func(s sim.Spill) string { return string(s) }, &warnings)
	g.Policies = unique(g.Policies, "policy", policies.Spec.String, &warnings)
	if err := cmp.Or(g.CheckSpills(), g.checkHardwareNames()); err != nil {
		return nil, err
	}
	if g.KV != nil {
		if err := g.KV.resolve(&warnings); err != nil {
			return nil, err
		}
	}
	if runs := g.count(); runs > float64(maxRuns) {
		return nil, TooManyRuns(runs, maxRuns)
	}
	return warnings, nameApart(g.Sources)
}

// TooManyRuns is the refusal of a sweep of at least this many runs.
func TooManyRuns(runs float64, maxRuns int) error {
	return hint.Errorf("the sweep has at least %.0f runs, above the limit of %d: shorten its lists, or raise %s", runs, maxRuns, hint.MaxRuns)
}

func unique[T any](items []T, axis string, key func(T) string, warnings *[]string) []T {
	seen := map[string]int{}
	var kept []T
	for _, item := range items {
		name := key(item)
		switch seen[name]++; seen[name] {
		case 1:
			kept = append(kept, item)
		case 2:
			*warnings = append(*warnings, fmt.Sprintf("%s %s is asked for more than once, and runs once", axis, name))
		}
	}
	return kept
}

// CheckBaseline refuses a baseline that the grid does not run.
func (g *Grid) CheckBaseline() error {
	if g.Baseline.Name() == "" {
		return nil
	}
	return study.CheckBaseline(g.Baseline.String(), study.Map(g.Policies, policies.Spec.String))
}

// CheckSpills refuses spill rules that no device of the grid would use.
func (g *Grid) CheckSpills() error {
	if len(g.Spills) > 0 && !slices.ContainsFunc(g.Hardware, Hardware.hasSRAM) {
		return errors.New("spill rules apply only to hardware with SRAM, such as ethos-u65")
	}
	return nil
}

// checkHardwareNames catches a copied profile that kept its name, whose rows nobody could tell
// from the original's.
func (g *Grid) checkHardwareNames() error {
	first := map[string]Hardware{}
	for _, h := range g.Hardware {
		if other, taken := first[h.Profile.Name]; taken {
			return fmt.Errorf("two hardware profiles are named %q: change the name in %s", h.Profile.Name, cmp.Or(h.Path, other.Path))
		}
		first[h.Profile.Name] = h
	}
	return nil
}

// count is the number of runs, as a float because a careless grid's can overflow an integer.
func (g *Grid) count() float64 {
	if g.KV != nil {
		return float64(len(g.Sources)) * g.countKV()
	}
	var traces, devices float64
	for _, s := range g.Sources {
		traces += float64(len(s.repeats()))
	}
	for _, h := range orDefault(g.Hardware) {
		devices += float64(len(g.spillsOn(h)))
	}
	sizes := float64(max(1, len(g.Capacities))) * float64(max(1, len(g.Limits)))
	return traces * devices * sizes * float64(len(g.Policies))
}

// Len returns the number of runs of a resolved grid.
func (g *Grid) Len() int { return int(g.count()) }

func (g *Grid) spillsOn(h Hardware) []sim.Spill {
	if !h.hasSRAM() {
		return []sim.Spill{""}
	}
	return orDefault(g.Spills)
}

// settings returns what each trace is run with. Policies vary fastest, so that the rows to be
// compared are neighbours.
func (g *Grid) settings() []replay {
	var configs []replay
	for _, hardware := range orDefault(g.Hardware) {
		for _, capacity := range orDefault(g.Capacities) {
			for _, limit := range orDefault(g.Limits) {
				for _, spill := range g.spillsOn(hardware) {
					for _, policy := range g.Policies {
						configs = append(configs, replay{capacity: capacity, Config: sim.Config{
							Policy: policy, Hardware: hardware.Profile, Limit: limit,
							Spill: spill, Check: g.Check, KeepGoing: g.KeepGoing, Repack: g.Repack,
						}})
					}
				}
			}
		}
	}
	return configs
}

func orDefault[T any](axis []T) []T {
	if len(axis) == 0 {
		return make([]T, 1)
	}
	return axis
}
