// Package sweep runs every combination of an experiment's traces and settings, in parallel, and
// keeps the results in a folder so that a broken sweep resumes and shards can be merged.
//
// Runs are numbered in the order of the plan, and tables list them in that order. Nothing else,
// neither the number of workers, nor the sharding, nor an interruption, reaches a table.
package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

// DefaultMaxRuns bounds a sweep unless the user raises it, since a few lists multiply quickly.
const DefaultMaxRuns = 100_000

// Plan is an experiment. Every list is an axis; an empty one leaves the choice to the simulator.
type Plan struct {
	Name, Question string
	Sources        []Source
	Hardware       []Hardware
	Capacities     []units.Bytes
	Limits         []units.Bytes
	// Spills apply to the devices that have SRAM.
	Spills   []sim.Spill
	Policies []policies.Spec

	Check, KeepGoing, Allocations bool
}

// Resolve makes the plan ready to run: it drops what is listed twice, with a warning each, gives
// traces of one name different names, and refuses a plan of more than maxRuns runs.
func (p *Plan) Resolve(maxRuns int) (warnings []string, err error) {
	p.Sources = unique(p.Sources, "trace", Source.String, &warnings)
	p.Hardware = unique(p.Hardware, "hardware", func(h Hardware) string { return cmp.Or(h.Path, h.Profile.Name) }, &warnings)
	p.Capacities = unique(p.Capacities, "capacity", units.Bytes.Exact, &warnings)
	p.Limits = unique(p.Limits, "limit", FormatLimit, &warnings)
	p.Spills = unique(p.Spills, "spill", func(s sim.Spill) string { return string(s) }, &warnings)
	p.Policies = unique(p.Policies, "policy", policies.Spec.String, &warnings)
	if err := cmp.Or(p.CheckSpills(), p.checkHardwareNames()); err != nil {
		return nil, err
	}
	if runs := p.count(); runs > float64(maxRuns) {
		return nil, TooManyRuns(runs, maxRuns)
	}
	return warnings, nameApart(p.Sources)
}

// TooManyRuns is the refusal of a sweep of at least this many runs.
func TooManyRuns(runs float64, maxRuns int) error {
	return fmt.Errorf("the sweep has at least %.0f runs, above the limit of %d: shorten its lists, or raise --max-runs", runs, maxRuns)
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

// CheckSpills refuses spill rules that no device of the plan would use.
func (p *Plan) CheckSpills() error {
	if len(p.Spills) > 0 && !slices.ContainsFunc(p.Hardware, Hardware.hasSRAM) {
		return errors.New("spill rules apply only to hardware with SRAM, such as ethos-u65")
	}
	return nil
}

// checkHardwareNames catches a copied profile that kept its name, whose rows nobody could tell
// from the original's.
func (p *Plan) checkHardwareNames() error {
	first := map[string]Hardware{}
	for _, h := range p.Hardware {
		if other, taken := first[h.Profile.Name]; taken {
			return fmt.Errorf("two hardware profiles are named %q: change the name in %s", h.Profile.Name, cmp.Or(h.Path, other.Path))
		}
		first[h.Profile.Name] = h
	}
	return nil
}

// count is the number of runs, as a float because a careless plan's can overflow an integer.
func (p *Plan) count() float64 {
	var traces, devices float64
	for _, s := range p.Sources {
		traces += float64(len(s.repeats()))
	}
	for _, h := range orDefault(p.Hardware) {
		devices += float64(len(p.spillsOn(h)))
	}
	sizes := math.Max(1, float64(len(p.Capacities))) * math.Max(1, float64(len(p.Limits)))
	return traces * devices * sizes * float64(len(p.Policies))
}

// Len returns the number of runs of a resolved plan.
func (p *Plan) Len() int { return int(p.count()) }

func (p *Plan) spillsOn(h Hardware) []sim.Spill {
	if !h.hasSRAM() {
		return []sim.Spill{""}
	}
	return orDefault(p.Spills)
}

// settings returns what each trace is run with. Policies vary fastest, so that the rows to be
// compared are neighbours.
func (p *Plan) settings() []sim.Config {
	var configs []sim.Config
	for _, hardware := range orDefault(p.Hardware) {
		for _, capacity := range orDefault(p.Capacities) {
			for _, limit := range orDefault(p.Limits) {
				for _, spill := range p.spillsOn(hardware) {
					for _, policy := range p.Policies {
						configs = append(configs, sim.Config{
							Policy: policy, Hardware: hardware.Profile, Capacity: capacity, Limit: limit,
							Spill: spill, Check: p.Check, KeepGoing: p.KeepGoing,
						})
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
