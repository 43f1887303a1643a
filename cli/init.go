package cli

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/scenarios"
)

func initCommand(c *console.Console) *cobra.Command {
	return &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a starter scenario with a real sample trace",
		Long: `Write scenario.toml and a real PyTorch recording into DIR, or into the working folder. If either
is there already, nothing is written.`,
		Example: `  simulate init
  simulate run scenario.toml`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(_ *cobra.Command, args []string) error {
			paths, err := scenarios.Init(filepath.Join(args...))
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
}
