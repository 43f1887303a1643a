package cli

import (
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func verifyCommand(c *console.Console) *cobra.Command {
	var (
		policy        flags.Policy
		memory        flags.Memory
		out           flags.Out
		input         flags.Trace
		check, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "verify TRACE",
		Short: "Test the model of an allocator against a recording of the real one",
		Long: `Replay a recording against the model of its own allocator, and count the allocations that the
model puts at the recorded address. The exit status is 1 if the two diverge.

The model chooses every placement itself. It takes from the recording only the starting state, the
addresses that the driver returned and, if no capacity or limit is known, when the driver refused.`,
		Example: `  simulate verify snapshot.pickle
  simulate verify snapshot.pickle --policy torch:max_split_size_mb:128 --limit 20GiB`,
		Args: arguments("TRACE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := input.OpenToReplay(c, args[0])
			if err != nil {
				return err
			}
			config, err := memory.Config(t)
			if err != nil {
				return err
			}
			config.Policy, config.Check = policy.Or(policies.Spec{}), check
			found, err := console.During(c, "replaying", func() (sim.Verification, error) {
				return sim.Verify(cmd.Context(), config)
			})
			if err != nil {
				return err
			}
			out.Answer = func(c *console.Console) { _ = showVerification(c, t, found, false) } // A divergence is returned below.
			if err := out.Write(c, cmd, t, result.Record{Run: found.Run}); err != nil {
				return err
			}
			return showVerification(c, t, found, asJSON)
		},
	}
	policy.Add(cmd, flags.Once, "the model's `SPEC` (default: the policy and settings that the file shows)")
	memory.Add(cmd, flags.Once)
	flags.AddCheck(cmd, &check)
	out.Add(cmd)
	flags.AddJSON(cmd, &asJSON)
	input.Add(cmd)
	return cmd
}

func showVerification(c *console.Console, t *trace.Trace, found sim.Verification, asJSON bool) error {
	found.Run.Warnings = append([]string{}, found.Run.Warnings...)
	c.Warn(found.Run.Warnings...)
	if !asJSON {
		c.Columns(verificationRows(t, found))
		showDivergence(c, found.FirstDivergence)
	} else if err := c.JSON(found); err != nil {
		return err
	}
	if found.FirstDivergence != nil {
		return errors.New("the model diverges from the recording")
	}
	return console.FaultOf([]result.Run{found.Run})
}

func verificationRows(t *trace.Trace, found sim.Verification) [][]string {
	matching := console.Grouped(found.MatchingAddresses) + " of " + console.Grouped(found.Allocations)
	if found.Allocations > 0 {
		// Rounded down, so that 100% means all.
		matching += fmt.Sprintf(" (%g%%)", math.Floor(1e4*float64(found.MatchingAddresses)/float64(found.Allocations))/100)
	}
	rows := [][]string{
		{"trace", t.Name},
		{"policy", found.Run.Spec},
		{"matching addresses", matching},
		{"peak pool, model", console.Exactly(units.Bytes(found.Run.PeakPoolBytes))},
	}
	if t.Recorded.PeakPoolBytes > 0 {
		rows = append(rows, []string{"peak pool, recorded", console.Exactly(t.Recorded.PeakPoolBytes)})
	}
	return rows
}

func showDivergence(c *console.Console, d *sim.Divergence) {
	if d == nil {
		c.Printf("\nThe model reproduces the recording.")
		return
	}
	c.Printf("\nFirst divergence, at event %d, after %s: %s", d.Event, study.Count(int(d.Allocation), "allocation"), d.Reason)
	if d.Size > 0 {
		address := func(a *units.Address) string {
			if a == nil {
				return "out of memory"
			}
			return a.String()
		}
		c.Columns([][]string{
			{"  request", fmt.Sprintf("%s on stream %d, id %s", console.Exactly(d.Size), d.Stream, d.ID)},
			{"  recorded", address(d.RecordedAddress)},
			{"  model", address(d.ModelAddress)},
		})
	}
	if len(d.Context) > 0 {
		c.Printf("\nWhat led up to it in the recording:")
	}
	for _, line := range d.Context {
		c.Printf("  %s", line)
	}
	c.Printf("\nIf the job ran with settings or a memory cap that the file does not show, give them with --policy and --limit.")
}
