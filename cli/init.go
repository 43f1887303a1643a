package cli

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/internal/safefile"
)

//go:embed starter
var starter embed.FS

// starterFiles has the scenario last, so that it is never there without its trace.
var starterFiles = []string{"traces/llama_lora.default.pickle.zst", "scenario.toml"}

func initCommand(c *console) *cobra.Command {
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
			dir := filepath.Join(args...)
			for _, name := range starterFiles {
				if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
					return fmt.Errorf("%s is there already, and init never overwrites: name another folder", filepath.Join(dir, name))
				} else if !errors.Is(err, fs.ErrNotExist) {
					return err
				}
			}
			for _, name := range starterFiles {
				data, err := starter.ReadFile(path.Join("starter", name))
				if err != nil {
					return err
				}
				if err := safefile.WriteBytes(filepath.Join(dir, name), data); err != nil {
					return err
				}
				c.printf("wrote %s", filepath.Join(dir, name))
			}
			c.printf("\nNext: simulate run %s", shellWord(filepath.Join(dir, "scenario.toml")))
			return nil
		},
	}
}
