package cli

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/sim/result"
)

func reportCommand(c *console) *cobra.Command {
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
			if err := writeReport(c, args[0]); err != nil {
				return err
			}
			if err := c.showRuns(folder.Runs, asJSON); err != nil {
				return err
			}
			noteFolder(c, args[0])
			return nil
		},
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}
