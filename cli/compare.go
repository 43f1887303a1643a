package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/scenarios"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

func compareCommand(c *console.Console) *cobra.Command {
	var f flags.Experiment
	cmd := &cobra.Command{
		Use:   "compare TRACE...",
		Short: "Replay traces under several policies",
		Long: `Replay one or more traces under several policies, with no scenario, and print a row for each run.
Of several traces, it also prints a summary.

Without --policy: the allocator that each trace was recorded with, then
` + strings.Join(flags.UsualPolicies, ", ") + `.
For a .tflite model: its own planner, then ` + strings.Join(flags.PlannersRivals, ", ") + ".",
		Example: `  simulate compare snapshot.pickle
  simulate compare snapshot.pickle --policy torch --policy torch:expandable_segments:True --limit 20GiB
  simulate compare traces/*.pickle --capacity smallest --baseline torch
  simulate compare model.tflite --hw ethos-u65
  simulate compare events.csv --policy tlsf --policy tlsf:defrag=window --out results/tlsf`,
		Args: someTraces,
		RunE: func(cmd *cobra.Command, args []string) error { return compare(c, cmd, &f, args, f.Options()) },
	}
	f.Add(cmd, "also write a result folder, `DIR`, with plots and a report")
	return cmd
}

func compare(c *console.Console, cmd *cobra.Command, f *flags.Experiment, args []string, opts scenarios.Options) error {
	if !f.Out.Given() && (f.Allocations || f.Force) {
		return hint.Usagef("--allocations and --force concern a result folder, so they need --out")
	}
	inputs, err := openInputs(c, f, args)
	if err != nil {
		return err
	}
	overrides, err := f.Overrides(cmd)
	if err == nil && !f.Policy.Given() {
		overrides.Policies, err = flags.DefaultPolicies(cmd.Context(), c, study.Map(inputs, func(in scenarios.Input) *trace.Trace { return in.Opened })...)
	}
	if err != nil {
		return err
	}
	experiment, err := scenarios.Compare(inputs, flags.CommandLine(cmd), overrides, opts)
	if err != nil {
		return err
	}
	runs, _, err := runExperiment(cmd.Context(), c, experiment)
	if err != nil {
		return err
	}
	if f.JSON && len(args) == 1 && len(f.Policy.All) > len(runs) {
		runs = rowForEach(f.Policy.All, runs)
	}
	if err := c.ShowAgainst(experiment.Baseline, runs, f.JSON); err != nil {
		return err
	}
	if len(inputs) == 1 && !f.Memory.Limit.Given() {
		noteGuessedLimit(c, inputs[0].Opened.Recorded, runs)
	}
	for _, dir := range f.Out.All {
		c.NoteFolder(dir)
	}
	return console.FaultOf(runs)
}

func someTraces(cmd *cobra.Command, args []string) error {
	return arguments("TRACE")(cmd, args[:min(len(args), 1)])
}

// openInputs reads a lone trace, whose faults are the command's. Several are left to the sweep, which
// holds few at a time and gives error rows for one that it cannot read, unless the policies depend on them.
func openInputs(c *console.Console, f *flags.Experiment, paths []string) ([]scenarios.Input, error) {
	if len(paths) == 1 {
		t, err := f.Input.OpenToReplay(c, paths[0])
		return []scenarios.Input{{Path: paths[0], Opened: t}}, err
	}
	return study.Map(paths, func(path string) scenarios.Input {
		in := scenarios.Input{Path: path}
		if !f.Policy.Given() {
			in.Opened, _ = f.Input.Read(c, path)
		}
		return in
	}), nil
}

// noteGuessedLimit follows a table in which runs failed under a limit that the trace only brackets.
func noteGuessedLimit(c *console.Console, recorded trace.Recorded, runs []result.Run) {
	if recorded.LimitBelow == 0 || !slices.ContainsFunc(runs, func(run result.Run) bool { return run.OOM && run.LimitBytes != nil }) {
		return
	}
	c.Notef("\nThe limit of %s is a cautious guess: the job's may have been nearly %s, so these runs may fail too soon.", recorded.Limit, recorded.LimitBelow)
	c.Notef("Give the real one with --limit: the job's memory fraction times the device's total memory.")
}

// rowForEach repeats the rows of a policy that was given twice, since a script will index the
// array by the order of its flags.
func rowForEach(given []policies.Spec, runs []result.Run) []result.Run {
	var rows []result.Run
	for _, spec := range given {
		rows = append(rows, slices.DeleteFunc(slices.Clone(runs), func(run result.Run) bool { return run.Spec != spec.String() })...)
	}
	return rows
}
