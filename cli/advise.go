package cli

import (
	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/analysis"
	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/result"
)

func adviseCommand(c *console.Console) *cobra.Command {
	var (
		policy        flags.Policy
		memory        flags.Memory
		sizes         flags.Unrecorded
		out           flags.Out
		jobs          flags.Jobs
		input         flags.Trace
		check, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "advise TRACE",
		Short: "Say why a job ran out of memory, and what to set",
		Long: `Replay a recording under its own settings, account for every reserved byte, and name the cause: too
much live, a leak, or free memory that is pinned, idle or waiting for a stream. Each cure, in the code or
among the settings that PyTorch or JAX really has, is proved by replaying the job with it.

The memory is what the recording shows, unless --hw, --capacity or --limit gives another.`,
		Example: `  simulate advise snapshot.pickle
  simulate advise snapshot.pickle --hw l4 --outside 1.5GiB
  simulate advise profile/ --request 3.82GiB
  simulate advise no-history.pickle --request 8.54GiB`,
		Args: arguments("TRACE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := input.Open(c, args[0])
			if err != nil {
				return err
			}
			question := advice.Question{
				Outside: sizes.Outside.Pointer(), Request: sizes.Request.Or(0), Jobs: jobs.Count(), OptionName: console.FlagOf,
				WithHistory: out.Given(),
			}
			if question.Config, err = memory.Config(t); err != nil {
				return err
			}
			question.Config.Policy, question.Config.Check = policy.Or(policies.Spec{}), check
			answer, err := console.During(c, "trying settings", func() (advice.Advice, error) {
				return analysis.Advise(cmd.Context(), question)
			})
			if err != nil {
				return err
			}
			out.Answer, out.Accounting = func(c *console.Console) { showAdvice(c, &answer) }, answer.History
			if err := out.Replay(c, cmd, answer.Runs); err != nil {
				return err
			}
			c.WarnOfRuns([]result.Run{answer.Run})
			if asJSON {
				return c.JSON(answer)
			}
			showAdvice(c, &answer)
			return nil
		},
	}
	policy.Add(cmd, flags.Once, "the `SPEC` that the job runs with now (default: what the file shows)")
	memory.Add(cmd, flags.Once)
	sizes.Add(cmd)
	flags.AddCheck(cmd, &check)
	out.Add(cmd)
	jobs.Add(cmd)
	flags.AddJSON(cmd, &asJSON)
	input.Add(cmd)
	return cmd
}
