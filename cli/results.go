package cli

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/internal/folderlock"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/report"
	"github.com/allocsim/allocsim/scenarios"
	"github.com/allocsim/allocsim/sim/result"
)

func mergeCommand(c *console.Console) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "merge DIR",
		Short: "Join the shards of a sweep",
		Long: `Join what "simulate run --shard I/N" left in a result folder into the tables, plots and report
that one machine would have written. If shards are missing, name them and change nothing.`,
		Example: `  simulate run sweep.toml --shard 0/2 --out results/sweep
  simulate run sweep.toml --shard 1/2 --out results/sweep
  simulate merge results/sweep`,
		Args:              arguments("DIR"),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(cmd *cobra.Command, args []string) error {
			runs, err := console.During(c, "merging", func() ([]result.Run, error) {
				return scenarios.Merge(cmd.Context(), args[0])
			})
			if err != nil {
				return err
			}
			folder, err := result.Read(args[0])
			if err != nil {
				return err
			}
			if err := c.ShowAgainst(folder.About.Baseline, runs, asJSON); err != nil {
				return err
			}
			c.NoteFolder(args[0])
			return console.FaultOf(runs)
		},
	}
	flags.AddJSON(cmd, &asJSON)
	return cmd
}

func reportCommand(c *console.Console) *cobra.Command {
	var (
		baseline        flags.Values[string]
		summary, asJSON bool
		formats         flags.Formats
		out             flags.Values[string]
		selection       selectionFlags
	)
	cmd := &cobra.Command{
		Use:   "report DIR",
		Short: "Make the plots and the report again, from stored results",
		Long: `Write plots/, the reports and summary.parquet from the other tables of a result folder, and print
its rows. Nothing is replayed, so the traces need not be there.

--policy, --case, --figure, --label and --untitled choose what is shown, as for a paper. What they
choose is written to DIR/selection, or to --out. In their values, * stands for any text.`,
		Example: `  simulate report results/quickstart
  simulate report results/leaderboard --summary --baseline tlsf --json
  simulate report results/leaderboard --format pdf --policy 'torch*' --policy tlsf --label tlsf=TLSF`,
		Args:              arguments("DIR"),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(_ *cobra.Command, args []string) error {
			folder, err := readResults(args[0])
			if err != nil {
				return err
			}
			opts := report.Options{Baseline: baseline.Or(""), Formats: formats.Set(), Out: out.Or(""), Selection: selection.of(folder.Runs)}
			runs, err := opts.Selection.Runs(folder.Runs)
			if err != nil {
				return hint.Usage(err)
			}
			lock, err := folderlock.Take(opts.Folder(args[0]))
			if err != nil {
				return err
			}
			defer lock.Release()
			if err := c.Drawing(func() error { return opts.Write(args[0]) }); err != nil {
				return err
			}
			show := c.ShowAgainst
			if summary {
				show = c.ShowSummary
			}
			if err := show(baseline.Or(folder.About.Baseline), runs, asJSON); err != nil {
				return err
			}
			c.NoteFolder(opts.Folder(args[0]))
			return nil
		},
	}
	baseline.Define(cmd, "baseline", flags.Once, storedSpec, flags.BaselineUsage)
	formats.Add(cmd)
	selection.add(cmd)
	out.Define(cmd, "out", flags.Once, flags.ParsePath, "write the plots and the reports to this `FOLDER`")
	cmd.Flags().BoolVar(&summary, "summary", false, "print a row for each policy, over all the cases, in place of the runs")
	flags.AddJSON(cmd, &asJSON)
	return cmd
}

// storedSpec spells a SPEC as results do. A folder may hold policies that this program lacks, which
// must then be spelled so already.
func storedSpec(text string) (string, error) {
	if spec, err := policies.Parse(text); err == nil {
		return spec.String(), nil
	}
	return flags.ParsePath(text)
}

func readResults(dir string) (*result.Folder, error) {
	folder, err := result.Read(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a result folder: %w\n\"simulate run\" writes one; after shards, so does \"simulate merge\"", dir, err)
	}
	return folder, err
}
