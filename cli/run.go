package cli

import (
	"cmp"
	"context"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/scenarios"
	"github.com/allocsim/allocsim/sim/result"
)

func runCommand(c *console.Console) *cobra.Command {
	var (
		f       flags.Experiment
		shard   flags.Values[scenarios.Shard]
		formats flags.Formats
	)
	cmd := &cobra.Command{
		Use:   "run SCENARIO.toml",
		Short: "Run a whole experiment",
		Long: `Run every combination of a scenario's traces, policies and settings, and write a result folder:
Parquet tables, plots, report.html and the resolved scenario.

Finished runs are kept as the sweep goes, so the same command resumes a broken one. A flag that
names a setting replaces the scenario's.`,
		Example: `  simulate run scenarios/quickstart.toml
  simulate run sweep.toml --capacity 8GiB --out results/8GiB
  simulate run sweep.toml --shard 3/16 --out results/sweep`,
		Args:              arguments("SCENARIO.toml"),
		ValidArgsFunction: cobra.FixedCompletions([]string{"toml"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(cmd *cobra.Command, args []string) error {
			overrides, err := f.Overrides(cmd)
			if err != nil {
				return err
			}
			experiment, err := scenarios.Load(args[0], overrides, f.Options())
			if err != nil {
				return err
			}
			if shard.Given() && formats.Set() != 0 {
				return hint.Usagef("a shard draws nothing: after merge, give --format to report")
			}
			experiment.Formats = formats.Set()
			dir := f.Out.Or(defaultFolder(experiment.Name))
			experiment.Options.Out, experiment.Options.Shard = dir, shard.Pointer()
			runs, count, err := runExperiment(cmd.Context(), c, experiment)
			if err != nil {
				return err
			}
			if experiment.Question != "" && !f.JSON && !shard.Given() {
				c.Printf("%s\n", strings.Join(strings.Fields(experiment.Question), " "))
			}
			if err := c.ShowAgainst(experiment.Baseline, runs, f.JSON); err != nil {
				return err
			}
			if part := shard.Pointer(); part != nil {
				c.Notef("shard %d/%d has finished its %d of %d runs; when all have, run: simulate merge %s",
					part.Index, part.Count, count, experiment.Len(), console.ShellWord(dir))
			} else {
				c.NoteFolder(dir)
			}
			return console.FaultOf(runs)
		},
	}
	shard.Define(cmd, "shard", flags.Once, parseShard, "run only part `I/N` of the sweep, I from 0; merge joins the parts")
	formats.Add(cmd)
	f.Add(cmd, "the result folder, `DIR` (default results/NAME, by the scenario's name)")
	return cmd
}

func parseShard(text string) (shard scenarios.Shard, err error) {
	shard.Index, shard.Count, err = parse.Shard(text)
	return shard, err
}

var unsafeInFolderName = regexp.MustCompile(`[^\pL\pN._+-]+`)

func defaultFolder(scenario string) string {
	name := strings.Trim(unsafeInFolderName.ReplaceAllString(scenario, "-"), ".-")
	return filepath.Join("results", cmp.Or(name, "scenario"))
}

// runExperiment shows the warnings and the progress of an experiment. It returns the rows and the
// number of runs, which is greater if two runs proved to be the same.
func runExperiment(ctx context.Context, c *console.Console, experiment *scenarios.Experiment) (rows []result.Run, runs int, err error) {
	c.Warn(experiment.Warnings...)
	stages := c.Stages()
	experiment.Options.Progress, experiment.OptionName = stages, console.FlagOf
	rows, err = experiment.Run(ctx)
	stages.End(err == nil)
	return rows, stages.Runs, err
}

func initCommand(c *console.Console) *cobra.Command {
	var corpus bool
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a starter scenario with a real sample trace",
		Long: `Write scenario.toml and a real PyTorch recording into DIR, or into the working folder. With --corpus,
write the corpus of real recordings and the leaderboard's scenario instead. If any of the files is
there already, nothing is written.`,
		Example: `  simulate init
  simulate run scenario.toml
  simulate init --corpus my-paper`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(_ *cobra.Command, args []string) error {
			write := scenarios.Init
			if corpus {
				write = scenarios.InitCorpus
			}
			paths, err := write(filepath.Join(args...))
			if err != nil {
				return err
			}
			for _, path := range paths {
				c.Printf("wrote %s", path)
			}
			c.Printf("\nNext: simulate run %s", console.ShellWord(paths[len(paths)-1]))
			return nil
		},
	}
	cmd.Flags().BoolVar(&corpus, "corpus", false, "write the corpus and the leaderboard's scenario")
	return cmd
}
