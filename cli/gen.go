package cli

import (
	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/trace"
)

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
			var t *trace.Trace
			err := c.During("generating", func() (err error) {
				if t, err = trace.Generate(args[0]); err == nil {
					t, err = repeat.Apply(t)
				}
				return err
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

func generatorNames() (names []string) {
	for _, info := range trace.Generators() {
		names = append(names, info.Name)
	}
	return names
}
