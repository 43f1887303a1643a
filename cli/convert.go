package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/trace"
)

func convertCommand(c *console.Console) *cobra.Command {
	var (
		input  flags.Trace
		repeat flags.Repeat
	)
	cmd := &cobra.Command{
		Use:   "convert IN OUT",
		Short: "Convert any trace to .parquet or .csv",
		Long: `Write a trace of any format as native Parquet or as an event CSV, by the ending of OUT. Parquet
keeps all that a replay or verify uses, and is the quickest to read.`,
		Example: `  simulate convert snapshot.pickle snapshot.parquet
  simulate convert snapshot.pickle device1.csv --device 1`,
		Args: arguments("IN", "OUT"),
		RunE: func(_ *cobra.Command, args []string) error {
			if safefile.Same(args[0], args[1]) {
				return fmt.Errorf("%s is the input, which convert never overwrites: give the output another name", args[1])
			}
			t, err := input.Open(c, args[0])
			if err != nil {
				return err
			}
			if t, err = repeat.Apply(t); err != nil {
				return err
			}
			return saveTrace(c, t, args[1])
		},
	}
	repeat.Add(cmd, flags.Once)
	input.Add(cmd)
	return cmd
}

func saveTrace(c *console.Console, t *trace.Trace, path string) error {
	var lost []string
	err := c.During("writing "+path, func() (err error) {
		lost, err = trace.Save(t, path)
		return err
	})
	if err != nil {
		return err
	}
	c.Warn(lost...)
	c.Printf("wrote %s: %s events, %s allocations", path, console.Grouped(t.Summary.Events), console.Grouped(t.Summary.Allocations))
	return nil
}
