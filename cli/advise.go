package cli

import (
	"fmt"
	"math"
	"strconv"
	"strings"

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
		Long: `Replay a recording under its own settings, and give a verdict: full (the live bytes alone do not
fit, so no setting helps), fragmented, or fits. Then search the settings that PyTorch or JAX really
has, and rank those that work by the memory they need.

The memory is what the recording shows, unless --hw, --capacity or --limit gives another.`,
		Example: `  simulate advise snapshot.pickle
  simulate advise snapshot.pickle --hw l4 --outside 1.5GiB
  simulate advise profile/ --request 3.82GiB`,
		Args: arguments("TRACE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := input.OpenToReplay(c, args[0])
			if err != nil {
				return err
			}
			question := advice.Question{
				Outside: sizes.Outside.Pointer(), Request: sizes.Request.Or(0), Jobs: jobs.Count(), OptionName: console.FlagOf,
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
			out.Answer = func(c *console.Console) { showAdvice(c, &answer) }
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

func showAdvice(c *console.Console, a *advice.Advice) {
	showVerdict(c, a)
	switch a.Verdict {
	case advice.Full:
		showHolders(c, a.LargestHolders)
	case advice.Fragmented:
		showPins(c, a.PinningBlocks)
		if len(a.Recommendations) == 0 {
			c.Printf("\nNone of the settings that were tried helps.")
		}
		showSettings(c, "What to set", a.Recommendations, a)
	case advice.Fits:
		if a.Unproven {
			c.Printf("\nThe real run did fail, so this is unproven: see below.")
		} else {
			c.Printf("\nNothing needs to be set.")
		}
		showSettings(c, "It would need less with", a.Savings, a)
	}
	if len(a.Remedies) > 0 && (a.Verdict == advice.Full || len(a.Recommendations) > 0) {
		c.Printf("")
	}
	for _, remedy := range a.Remedies {
		c.Paragraph("", remedy)
	}
	if len(a.Cautions) > 0 {
		c.Printf("\nBeware of popular advice")
	}
	for _, caution := range a.Cautions {
		c.Paragraph("  - ", caution)
	}
	showTrust(c, a)
}

func showVerdict(c *console.Console, a *advice.Advice) {
	memory := "capacity of " + a.Memory.String()
	if a.Limited {
		memory = "limit of " + a.Memory.String()
	}
	switch {
	case a.MemoryBelow != nil:
		c.Printf("Verdict: fragmented, as far as the trace tells: its limit lay %s.", a.LimitRange)
	case a.RequestGuessed && a.Verdict == advice.Fragmented:
		c.Printf("Verdict: fragmented, as far as the trace tells: it does not show the size of the failed request.")
	case a.Verdict == advice.Full:
		c.Printf("Verdict: full. What the job asks for exceeds the %s by %v, so no setting helps.", memory, *a.Shortfall)
	case a.Verdict == advice.Fragmented:
		c.Printf("Verdict: fragmented. What the job asks for fits the %s, but the allocator finds no place for it.", memory)
	default:
		c.Printf("Verdict: fits. The job completes within the %s, with %v of headroom.", memory, *a.Headroom)
	}
	moment := "At its peak"
	if a.FailedRequest != nil {
		size := a.FailedRequest.String()
		if a.RequestGuessed {
			size = "at least " + size
		}
		moment = "A request for " + size + " failed"
	}
	c.Printf("%s: %v live, %v reserved, largest hole %v.", moment, a.Live, a.Reserved, a.LargestHole)
	switch {
	case a.Verdict != advice.Fragmented || a.FailedRequest == nil:
	case a.LargestHole >= *a.FailedRequest:
		c.Printf("That hole is in another stream's or pool's memory, may not be split, or is too small after rounding.")
	case a.Reserved+*a.FailedRequest <= a.Memory:
		c.Printf("There is room for the request itself, but the allocator grows in larger steps.")
	}
}

func showPins(c *console.Console, pins []advice.Pin) {
	if len(pins) == 0 {
		return
	}
	c.Printf("\nLive blocks that pin the most free memory")
	rows := [][]string{{"  free beside it", "block", "made by"}}
	for _, pin := range pins {
		rows = append(rows, []string{"  " + pin.Pinned.String(), pin.Size.String(), madeBy(pin.Source, &pin.ID)})
	}
	c.Columns(rows)
}

func showHolders(c *console.Console, holders []advice.Holder) {
	if len(holders) == 0 {
		return
	}
	c.Printf("\nLargest holders")
	rows := [][]string{{"  live", "blocks", "made by"}}
	for _, holder := range holders {
		rows = append(rows, []string{"  " + holder.Bytes.String(), console.Grouped(holder.Blocks), madeBy(holder.Source, holder.ID)})
	}
	c.Columns(rows)
}

func madeBy(source, id *string) string {
	if source != nil {
		return *source
	}
	return "request " + *id + " (no stack)"
}

func showSettings(c *console.Console, title string, settings []advice.Setting, a *advice.Advice) {
	if len(settings) == 0 {
		return
	}
	if a.Unproven {
		title += " (unproven)"
	}
	rows := [][]string{{title, "needs", "modelled time"}}
	for i, s := range settings {
		rows = append(rows, []string{"  " + strconv.Itoa(i+1) + ". " + s.Env, needOf(&s), extraTimeOf(&s)})
	}
	if a.Current.Safe > 0 {
		label := "     the present settings"
		if a.Repacked {
			label += ", packed afresh"
		}
		rows = append(rows, []string{label, needOf(a.Current)})
	}
	c.Printf("")
	c.Columns(rows)
}

// needOf is a range where sizes above the smallest that passed failed too.
func needOf(s *advice.Setting) string {
	if smallest, safe := s.Smallest.String(), s.Safe.String(); smallest != safe {
		return smallest + " to " + safe
	}
	return s.Safe.String()
}

func extraTimeOf(s *advice.Setting) string {
	text := signed(1000*s.ExtraTime.Seconds()) + " ms"
	if s.ExtraShare != nil {
		text += " (" + signed(100**s.ExtraShare) + "%)"
	}
	return text
}

// signed gives a number one decimal and its sign, and never "-0.0".
func signed(value float64) string {
	if math.Abs(value) < 0.05 {
		value = 0
	}
	return fmt.Sprintf("%+.1f", value)
}

func showTrust(c *console.Console, a *advice.Advice) {
	c.Printf("\nHow far to trust this")
	verified := "The model cannot be tested on this trace: " + strings.TrimSuffix(a.Untested, ".") + "."
	if v := a.Verify; v != nil {
		verified = fmt.Sprintf("On this trace the model gives %s of the %s recorded addresses.", console.Grouped(v.MatchingAddresses), console.Grouped(v.Allocations))
		if v.Diverges {
			verified += " It diverges, so take the figures as rough; \"simulate verify\" shows where."
		}
	}
	for _, text := range append([]string{verified}, a.Assumptions...) {
		c.Paragraph("  - ", text)
	}
}
