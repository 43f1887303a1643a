package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/internal/hint"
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
	lost, err := console.During(c, "writing "+path, func() ([]string, error) { return trace.Save(t, path) })
	if err != nil {
		return err
	}
	c.Warn(lost...)
	c.Printf("wrote %s: %s events, %s allocations", path, console.Grouped(t.Summary.Events), console.Grouped(t.Summary.Allocations))
	return nil
}

func genCommand(c *console.Console) *cobra.Command {
	var (
		out    flags.Values[string]
		repeat flags.Repeat
	)
	cmd := &cobra.Command{
		Use:   "gen GENERATOR --out FILE",
		Short: "Write a synthetic trace",
		Long: `Write a generator's trace as .parquet or .csv. GENERATOR is NAME or NAME:key=value,key=value, and
"simulate list generators" has the names and options. The same options give the same trace.`,
		Example: `  simulate gen churn --out churn.parquet
  simulate gen churn:seed=2,live=10000 --out churn.csv`,
		Args:              arguments("GENERATOR"),
		ValidArgsFunction: cobra.FixedCompletions(generatorNames(), cobra.ShellCompDirectiveNoFileComp),
		Annotations:       map[string]string{unknownFlagHint: "a generator's options follow its name, as in churn:seed=2,live=10000"},
		RunE: func(_ *cobra.Command, args []string) error {
			if _, err := trace.GeneratedName(args[0]); err != nil {
				return hint.Usage(err)
			}
			if len(out.All) == 0 {
				return hint.Usagef("missing --out FILE, which ends in .parquet or .csv")
			}
			t, err := console.During(c, "generating", func() (*trace.Trace, error) {
				t, err := trace.Generate(args[0])
				if err != nil {
					return nil, err
				}
				return repeat.Apply(t)
			})
			if err != nil {
				return err
			}
			return saveTrace(c, t, out.All[0])
		},
	}
	out.Define(cmd, "out", flags.Once, flags.ParsePath, "the `FILE` to write, .parquet or .csv")
	repeat.Add(cmd, flags.Once)
	return cmd
}
