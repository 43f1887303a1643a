package cli

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/report"
	"github.com/allocsim/allocsim/sim/result"
)

func reportCommand(c *console.Console) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "report DIR",
		Short: "Make the plots and the report again, from stored results",
		Long: `Write plots/, report.html and report.md from the Parquet tables of a result folder, and print its
rows. Nothing is replayed, so the traces need not be there.`,
		Example:           `  simulate report results/quickstart`,
		Args:              arguments("DIR"),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(_ *cobra.Command, args []string) error {
			folder, err := result.Read(args[0])
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s is not a result folder: %w\n\"simulate run\" writes one; after shards, so does \"simulate merge\"", args[0], err)
			} else if err != nil {
				return err
			}
			if err := c.During("drawing plots", func() error { return report.Write(args[0]) }); err != nil {
				return err
			}
			if err := c.ShowRuns(folder.Runs, asJSON); err != nil {
				return err
			}
			c.NoteFolder(args[0])
			return nil
		},
	}
	flags.AddJSON(cmd, &asJSON)
	return cmd
}
