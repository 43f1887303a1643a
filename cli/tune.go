package cli

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/scenarios"
	"github.com/allocsim/allocsim/units"
)

func tuneCommand(c *console.Console) *cobra.Command {
	var (
		policy                    flags.Policy
		budget                    flags.Values[int]
		seed                      flags.Values[int64]
		test, out                 flags.Values[string]
		stall                     flags.Values[parse.StallCap]
		jobs                      flags.Jobs
		input                     flags.Trace
		deployable, force, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "tune SCENARIO.toml",
		Short: "Search a policy's options for the least memory",
		Long: `Search a policy's options, within their declared bounds, for the smallest capacity on half of a
scenario's traces. Then score the best settings on the other half, beside the defaults, so that
overfitting shows. Options that the SPEC gives stay as they are.

Finished runs are kept as the search goes, so the same command resumes it.`,
		Example: `  simulate tune scenarios/leaderboard.toml --policy torch
  simulate tune scenario.toml --policy torch:expandable_segments:False --deployable --max-stall 2x
  simulate tune scenario.toml --policy best-fit:defrag=incremental --test gpt2_train --budget 2000`,
		Args:              arguments("SCENARIO.toml"),
		ValidArgsFunction: cobra.FixedCompletions([]string{"toml"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(cmd *cobra.Command, args []string) error {
			progress, reading := &tuneProgress{console: c}, input.Options()
			experiment, err := scenarios.Load(args[0], scenarios.Overrides{Policies: policy.All, Device: reading.Device},
				scenarios.Options{Force: force, Jobs: jobs.Count(), Limits: reading.Limits, Progress: progress})
			if err != nil {
				return err
			}
			c.Warn(experiment.Warnings...)
			name := experiment.Name + "-tune"
			if policy.Given() {
				name += "-" + policy.All[0].Name()
			}
			experiment.Options.Out, experiment.OptionName = out.Or(defaultFolder(name)), console.FlagOf
			most := stall.Or(parse.StallCap{})
			tuned, err := experiment.Tune(cmd.Context(), scenarios.TuneOptions{
				Budget: budget.Or(0), Seed: seed.Or(0), Test: test.All, Deployable: deployable,
				MaxStall: most.Time, MaxStallMultiple: most.Multiple, Improved: progress.improved,
			})
			progress.stop()
			if err != nil {
				return err
			}
			if reused := progress.reused.Load(); reused > 0 {
				c.Notef("reused %s that an earlier search had finished", study.Count(int(reused), "run"))
			}
			c.Warn(tuned.Warnings...)
			defer c.NoteFolder(experiment.Options.Out)
			if asJSON {
				return c.JSON(tuned)
			}
			showTuned(c, tuned)
			return nil
		},
	}
	policy.Add(cmd, flags.Once, "the `SPEC` of the policy to tune (default: the scenario's, if it has only one)")
	budget.Define(cmd, "budget", flags.Once, parse.Count, "search with at most `N` runs, each of one setting on one trace (default: enough for 50 settings)")
	seed.Define(cmd, "seed", flags.Once, units.ParseWhole[int64], "`N` chooses the held-out traces and the settings to try (default 0)")
	test.Define(cmd, "test", flags.Repeated, flags.ParsePath, "hold out the trace of this `NAME` (default: half of them, by lot)")
	stall.Define(cmd, "max-stall", flags.Once, parse.Stall, "cap the mean stall at a `TIME` such as 20ms, or a multiple of the defaults' such as 1.5x")
	cmd.Flags().BoolVar(&deployable, "deployable", false, "search only the options that the real allocator can be set to")
	out.Define(cmd, "out", flags.Once, flags.ParsePath, "the result folder, `DIR` (default results/NAME-tune-POLICY)")
	flags.AddForce(cmd, &force)
	jobs.Add(cmd)
	flags.AddJSON(cmd, &asJSON)
	input.Add(cmd)
	return cmd
}

// tuneProgress shows a bar on a terminal, and everywhere a line for each new best setting.
type tuneProgress struct {
	*console.Bar
	console *console.Console
	stage   string
	runs    int
	reused  atomic.Int64
}

func (p *tuneProgress) Begin(stage string, runs int) {
	p.stop()
	p.Bar, p.stage, p.runs = p.console.Progress(stage, runs), stage, runs
}

func (p *tuneProgress) Reuse() {
	p.reused.Add(1)
	p.Bar.Reuse()
}

func (p *tuneProgress) stop() {
	if p.Bar != nil {
		p.Stop()
	}
}

// improved starts a new bar after its line, since nothing may be written under one.
func (p *tuneProgress) improved(spec string, score *float64, runs int) {
	p.stop()
	p.console.Notef("%d/%d runs: %s with %s", runs, p.runs, overBound(score), spec)
	p.Bar = p.console.Progress(p.stage, p.runs)
	for range runs {
		p.Bar.Reuse()
	}
}

func overBound(score *float64) string {
	if score == nil {
		return "a failure"
	}
	return study.Signed(*score - 1)
}

func showTuned(c *console.Console, t *scenarios.Tuned) {
	c.Printf("Best of %s, in %s: %s\n", study.Count(len(t.Trials), "setting"), study.Count(t.Runs, "run"), t.Best)
	if len(t.Changes) > 0 {
		rows := [][]string{{"option", "default", "tuned"}}
		for _, change := range t.Changes {
			row := []string{change.Key, change.Default, change.Tuned}
			if change.ModelOnly {
				row = append(row, "model only: the real allocator cannot be set to this")
			}
			rows = append(rows, row)
		}
		c.Columns(rows)
		c.Printf("")
	}
	rows := append([][]string{{"smallest capacity over the bound", "default", "tuned", "change"}}, scoreRows("tuned on", t.Train)...)
	if t.Test != nil {
		rows = append(rows, scoreRows("held out", *t.Test)...)
	}
	c.Columns(rows)
	c.Printf("")
	c.Paragraph("", tuneVerdict(t))
	if slices.ContainsFunc(t.Changes, func(change scenarios.TunedOption) bool { return change.ModelOnly }) {
		c.Paragraph("", "For settings that a job can use as they are, add --deployable.")
	}
	if len(t.Held) > 0 {
		c.Printf("\nNot searched:")
	}
	for _, alike := range study.GroupBy(t.Held, func(h scenarios.HeldOption) string { return h.Reason }) {
		keys := study.Map(alike, func(h scenarios.HeldOption) string { return h.Key })
		c.Paragraph("- ", strings.Join(keys, ", ")+": "+alike[0].Reason)
	}
}

func scoreRows(side string, scores scenarios.TunedScores) [][]string {
	row := func(label string, format func(*float64) string, before, after *float64) []string {
		return []string{label, format(before), format(after), study.Signed(relativeChange(before, after))}
	}
	rows := [][]string{row(side+": mean", overBound, scores.Default, scores.Tuned)}
	for _, one := range scores.Cases {
		rows = append(rows, row("  "+one.Case, overBound, one.Default, one.Tuned))
	}
	stall := func(ns *float64) string { return study.Nanoseconds.Format(study.Value(ns)) }
	return append(rows, row("  mean stall", stall, scores.DefaultStallNs, scores.TunedStallNs))
}

// relativeChange is NaN if either figure is missing, or the first is 0.
func relativeChange(before, after *float64) float64 {
	if study.Value(before) == 0 {
		return math.NaN()
	}
	return study.Value(after)/study.Value(before) - 1
}

func tuneVerdict(t *scenarios.Tuned) string {
	switch {
	case t.Best == t.Policy:
		return "No setting that was tried beat the defaults."
	case t.Test == nil:
		return "No trace was held out, so the gain may not carry over."
	case t.Test.Tuned == nil:
		return "The tuned settings fail on a trace that they were not tuned on."
	case t.Test.Default == nil:
		return "The tuned settings complete the held-out traces, and the defaults do not."
	}
	change := relativeChange(t.Test.Default, t.Test.Tuned)
	if change < 0 {
		return fmt.Sprintf("On the held-out traces the tuned settings need %s less memory than the defaults.", study.Ratio.Format(-change))
	}
	return fmt.Sprintf("The tuned settings do not beat the defaults on the held-out traces (%s).", study.Signed(change))
}
