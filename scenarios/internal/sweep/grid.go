// Package sweep runs every combination of an experiment's traces and settings, in parallel, and
// keeps the results in a folder so that a broken sweep resumes and shards can be merged.
//
// Runs are numbered in the order of the grid, and tables list them in that order. The tables are
// the same whatever the number of workers, the sharding or the interruptions.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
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

// kind is all that differs between a grid of replays and one of KV caches.
type kind interface {
	// resolve drops what its own axes list twice, and checks them.
	resolve(warnings *[]string) error
	// runsOf counts a source's runs, as a float because a careless grid's can overflow an integer.
	runsOf(Source) float64
	// files lists those that the runs depend on, besides the sources and the hardware.
	files() []string
	// reader returns the function that reads a source, by its index, and gives its jobs. Only those for a
	// result folder collect more than their rows.
	reader(opts Options, forFolder bool) func(ctx context.Context, source int) func(int) job
}

func (g *Grid) kind() kind {
	if g.KV != nil {
		return caches{g}
	}
	return replays{g}
}

// Resolve makes the grid ready to run: it drops what is listed twice, with a warning each, gives
// traces of one name different names, and refuses a grid of more than maxRuns runs.
func (g *Grid) Resolve(maxRuns int) (warnings []string, err error) {
	g.Sources = unique(g.Sources, "trace", Source.String, &warnings)
	g.Hardware = unique(g.Hardware, "hardware", func(h Hardware) string { return cmp.Or(h.Path, h.Profile.Name) }, &warnings)
	if err := cmp.Or(g.kind().resolve(&warnings), g.checkHardwareNames()); err != nil {
		return nil, err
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

func (g *Grid) count() (runs float64) {
	for _, source := range g.Sources {
		runs += g.kind().runsOf(source)
	}
	return runs
}

// Len returns the number of runs of a resolved grid.
func (g *Grid) Len() int { return int(g.count()) }

// batches returns the grid's jobs, a batch for each source.
func (g *Grid) batches(opts Options, forFolder bool) []batch {
	read, batches := g.kind().reader(opts, forFolder), make([]batch, len(g.Sources))
	for i, source := range g.Sources {
		batches[i].jobs = int(g.kind().runsOf(source))
		batches[i].read = func(ctx context.Context) (func(int) job, error) { return read(ctx, i), ctx.Err() }
		if info, err := os.Stat(source.Path); err == nil {
			batches[i].fileSize = units.Bytes(info.Size())
		}
	}
	return batches
}

// combinations multiplies the lengths of some axes, of which an empty one has its default.
func combinations(lengths ...int) float64 {
	count := 1.0
	for _, length := range lengths {
		count *= float64(max(length, 1))
	}
	return count
}

func orDefault[T any](axis []T) []T {
	if len(axis) == 0 {
		return make([]T, 1)
	}
	return axis
}
