package scenarios

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/scenarios/internal/sweep"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

// Overrides replace a scenario's settings. An empty list or a nil pointer leaves the setting alone.
type Overrides struct {
	Policies []policies.Spec
	// Hardware names shipped profiles or files.
	Hardware []string
	// A limit of sim.NoLimit lifts the trace's.
	Capacities, Limits []units.Bytes
	Spills             []sim.Spill
	// Repeats applies to every trace, and Device to every trace that is a file.
	Repeats []int
	Device  *int

	Check, KeepGoing, Allocations *bool
}

func (o Overrides) apply(grid *sweep.Grid) error {
	hardware := make([]sweep.Hardware, len(o.Hardware))
	for i, name := range o.Hardware {
		var err error
		if hardware[i], err = sweep.LoadHardware(name); err != nil {
			return err
		}
	}
	replace(&grid.Hardware, hardware)
	replace(&grid.Policies, o.Policies)
	replace(&grid.Capacities, o.Capacities)
	replace(&grid.Limits, o.Limits)
	replace(&grid.Spills, o.Spills)
	grid.Check = *cmp.Or(o.Check, &grid.Check)
	grid.KeepGoing = *cmp.Or(o.KeepGoing, &grid.KeepGoing)
	grid.Allocations = *cmp.Or(o.Allocations, &grid.Allocations)
	if o.Device != nil && !slices.ContainsFunc(grid.Sources, func(s sweep.Source) bool { return s.Generator == "" }) {
		return hint.Usagef("%s picks a device of a trace file, and the scenario has only generators", hint.Device)
	}
	for i := range grid.Sources {
		source := &grid.Sources[i]
		replace(&source.Repeats, o.Repeats)
		if source.Generator == "" {
			source.Device = cmp.Or(o.Device, source.Device)
		}
	}
	if err := grid.CheckSpills(); err != nil {
		return hint.Usage(err)
	}
	return nil
}

func replace[T any](axis *[]T, given []T) {
	if len(given) > 0 {
		*axis = given
	}
}

// ParseLimit reads a limit as a scenario writes it: a size above 0, or "none".
func ParseLimit(text string) (units.Bytes, error) { return sweep.ParseLimit(text) }

// ParseSpill reads a spill rule, which is one of SpillNames.
func ParseSpill(text string) (sim.Spill, error) { return sweep.ParseSpill(text) }

// SpillNames lists the spill rules.
func SpillNames() []string { return slices.Clone(sweep.SpillNames) }

// ParseShard reads "I/N".
func ParseShard(text string) (Shard, error) {
	shard, err := sweep.ParseShard(text)
	return Shard(shard), err
}
