package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/internal/scenariofile"
	"github.com/allocsim/allocsim/internal/sweep"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

// usualPolicies are what a user can deploy today, the classic designs, and what moving data gains.
var usualPolicies = []string{
	"torch", "torch:expandable_segments:True", "bfc:preallocate=false",
	"tlsf", "buddy", "best-fit", "best-fit:defrag=compact",
}

func compareCommand(c *console) *cobra.Command {
	var f experimentFlags
	cmd := &cobra.Command{
		Use:   "compare TRACE",
		Short: "Replay one trace under several policies",
		Long: `Replay one trace under several policies, with no scenario, and print a row for each.

Without --policy: the allocator that the trace was recorded with, then
` + strings.Join(usualPolicies, ", ") + ".",
		Example: `  simulate compare snapshot.pickle
  simulate compare snapshot.pickle --policy torch --policy torch:expandable_segments:True --limit 20GiB
  simulate compare events.csv --policy tlsf --policy tlsf:defrag=window --out results/tlsf`,
		Args: arguments("TRACE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(f.out.all) == 0 && (f.allocations || f.force) {
				return usagef("--allocations and --force concern a result folder, so they need --out")
			}
			plan, err := comparisonOf(c, cmd, &f, args[0])
			if err != nil {
				return err
			}
			runs, err := runComparison(c, cmd, &f, plan)
			if err != nil {
				return err
			}
			if f.asJSON && len(f.policy.all) > len(runs) {
				runs = rowForEach(f.policy.all, runs)
			}
			if err := c.showRuns(runs, f.asJSON); err != nil {
				return err
			}
			if len(f.memory.limit.all) == 0 {
				noteGuessedLimit(c, plan.Sources[0].Opened.Recorded, runs)
			}
			for _, dir := range f.out.all {
				noteFolder(c, dir)
			}
			return faultOf(runs)
		},
	}
	f.add(cmd, "also write a result folder, `DIR`, with plots and a report")
	return cmd
}

func comparisonOf(c *console, cmd *cobra.Command, f *experimentFlags, path string) (*sweep.Plan, error) {
	t, err := f.input.openToReplay(c, path)
	if err != nil {
		return nil, err
	}
	plan := &sweep.Plan{Name: "compare " + t.Name, Sources: []sweep.Source{{Path: path, Opened: t}}}
	if len(f.policy.all) == 0 {
		if plan.Policies, err = defaultPolicies(cmd.Context(), c, t); err != nil {
			return nil, err
		}
	}
	return plan, f.apply(c, cmd, plan)
}

func defaultPolicies(ctx context.Context, c *console, t *trace.Trace) ([]policies.Spec, error) {
	var specs []policies.Spec
	if len(t.Recorded.Policies) > 0 {
		if recorded, err := sim.RecordedPolicy(ctx, t); err == nil {
			specs = append(specs, recorded)
		} else if ctx.Err() == nil {
			c.warn("there is no baseline: " + err.Error())
		}
	}
	for _, text := range usualPolicies {
		spec, err := policies.Parse(text)
		if err != nil {
			return nil, err
		}
		if len(specs) == 0 || specs[0].String() != spec.String() {
			specs = append(specs, spec)
		}
	}
	return specs, nil
}

func runComparison(c *console, cmd *cobra.Command, f *experimentFlags, plan *sweep.Plan) ([]result.Run, error) {
	ctx := cmd.Context()
	if len(f.out.all) == 0 {
		return f.sweep(c, plan.Len(), func(opts sweep.Options) ([]result.Run, error) { return sweep.Rows(ctx, plan, opts) })
	}
	description, err := scenariofile.Describe(plan, f.out.all[0])
	if err != nil {
		return nil, err
	}
	description.About = result.About{Title: plan.Sources[0].Opened.Name, Command: commandLine(cmd)}
	return f.writeFolder(ctx, c, plan, sweep.Folder{Dir: f.out.all[0], Description: description, Force: f.force})
}

// noteGuessedLimit follows a table in which runs failed under a limit that the trace only brackets.
func noteGuessedLimit(c *console, recorded trace.Recorded, runs []result.Run) {
	if recorded.LimitBelow == 0 || !slices.ContainsFunc(runs, func(run result.Run) bool { return run.OOM }) {
		return
	}
	c.notef("\nThe limit of %s is a cautious guess: the job's may have been nearly %s, so these runs may fail too soon.", recorded.Limit, recorded.LimitBelow)
	c.notef("Give the real one with --limit: the job's memory fraction times the device's total memory.")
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
