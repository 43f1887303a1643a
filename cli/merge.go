package cli

import (
	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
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
			var runs []result.Run
			err := c.During("merging", func() (err error) {
				runs, err = scenarios.Merge(cmd.Context(), args[0])
				return err
			})
			if err != nil {
				return err
			}
			if err := c.ShowRuns(runs, asJSON); err != nil {
				return err
			}
			c.NoteFolder(args[0])
			return console.FaultOf(runs)
		},
	}
	flags.AddJSON(cmd, &asJSON)
	return cmd
}
