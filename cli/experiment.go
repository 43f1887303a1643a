package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/internal/sweep"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
)

// experimentFlags are what run and compare share. Each that is given replaces the plan's setting.
type experimentFlags struct {
	policy  policyFlag
	memory  memoryFlags
	spill   values[sim.Spill]
	repeat  repeatFlag
	out     values[string]
	jobs    jobsFlag
	maxRuns values[int]
	input   traceFlags

	check, keepGoing, allocations, force, asJSON bool
}

func (f *experimentFlags) add(cmd *cobra.Command, outUsage string) {
	flags := cmd.Flags()
	f.policy.add(cmd, repeated, "a policy's `SPEC`, NAME or NAME:key=value,key=value")
	f.memory.add(cmd, repeated)
	f.spill.define(cmd, "spill", repeated, sweep.ParseSpill, "`RULE` for what does not fit the SRAM: "+strings.Join(sweep.SpillNames, ", "))
	complete(cmd, "spill", cobra.ShellCompDirectiveNoFileComp, func() []string { return sweep.SpillNames })
	f.repeat.add(cmd, repeated)
	addCheckFlag(cmd, &f.check)
	flags.BoolVar(&f.keepGoing, "keep-going", false, "skip a request that fails, where the run would stop")
	f.out.define(cmd, "out", once, parsePath, outUsage)
	flags.BoolVar(&f.allocations, "allocations", false, "also write allocations.parquet, a row for each request")
	addForceFlag(cmd, &f.force)
	f.jobs.add(cmd)
	addJSONFlag(cmd, &f.asJSON)
	f.input.add(cmd)
	f.maxRuns.define(cmd, "max-runs", once, sweep.ParseCount, fmt.Sprintf("allow a sweep of `N` runs (default %d)", sweep.DefaultMaxRuns))
}

// apply puts the flags in the plan, and resolves it.
func (f *experimentFlags) apply(c *console, cmd *cobra.Command, plan *sweep.Plan) error {
	hardware, err := f.memory.hardware.load()
	if err != nil {
		return err
	}
	replace(&plan.Hardware, hardware)
	replace(&plan.Policies, f.policy.all)
	replace(&plan.Capacities, f.memory.capacity.all)
	replace(&plan.Limits, f.memory.limit.all)
	replace(&plan.Spills, f.spill.all)
	for name, setting := range map[string]*bool{"check": &plan.Check, "keep-going": &plan.KeepGoing, "allocations": &plan.Allocations} {
		if cmd.Flags().Changed(name) {
			*setting, _ = cmd.Flags().GetBool(name)
		}
	}
	if err := f.applyToSources(plan.Sources); err != nil {
		return err
	}
	if err := plan.CheckSpills(); err != nil {
		return usageError{err}
	}
	warnings, err := plan.Resolve(f.maxRuns.or(sweep.DefaultMaxRuns))
	c.warn(warnings...)
	return err
}

func (f *experimentFlags) applyToSources(sources []sweep.Source) error {
	device := f.input.device.pointer()
	if device != nil && !slices.ContainsFunc(sources, func(s sweep.Source) bool { return s.Path != "" }) {
		return usagef("--device picks a device of a trace file, and the scenario has only generators")
	}
	for i := range sources {
		replace(&sources[i].Repeats, f.repeat.all)
		if device != nil && sources[i].Path != "" {
			sources[i].Device = device
		}
	}
	return nil
}

func replace[T any](axis *[]T, given []T) {
	if len(given) > 0 {
		*axis = given
	}
}

// sweep does the given number of runs under a progress bar.
func (f *experimentFlags) sweep(c *console, runs int, do func(sweep.Options) ([]result.Run, error)) ([]result.Run, error) {
	bar := c.progress("runs", runs)
	rows, err := do(sweep.Options{Jobs: f.jobs.count(), Input: f.input.options(), Progress: bar})
	bar.stop()
	if reused := bar.reused.Load() / ticks; reused > 0 && err == nil {
		c.notef("reused %d of %d runs, which an earlier sweep had finished", reused, runs)
	}
	return rows, err
}

// writeFolder runs a whole plan into a result folder, with its plots and reports.
func (f *experimentFlags) writeFolder(ctx context.Context, c *console, plan *sweep.Plan, folder sweep.Folder) ([]result.Run, error) {
	runs, err := f.sweep(c, plan.Len(), func(opts sweep.Options) ([]result.Run, error) {
		return sweep.Write(ctx, plan, folder, opts)
	})
	if err == nil {
		err = writeReport(c, folder.Dir)
	}
	return runs, resumable(ctx, err, folder.Dir)
}

// resumable adds to the failure of a sweep that its work is not lost, if it had done any.
func resumable(ctx context.Context, err error, dir string) error {
	if _, refused := errors.AsType[*sweep.ForeignFolderError](err); err == nil || refused || !sweep.HasRuns(dir) {
		return err
	}
	if ctx.Err() != nil {
		err = errInterrupted
	}
	return fmt.Errorf("%w\nFinished runs are kept in %s; the same command resumes from them", err, dir)
}
