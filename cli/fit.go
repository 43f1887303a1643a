package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/analysis"
	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

type fitFlags struct {
	policy        flags.Policy
	hardware      flags.Hardware
	limit         flags.Values[units.Bytes]
	sizes         flags.Unrecorded
	out           flags.Out
	jobs          flags.Jobs
	input         flags.Trace
	check, asJSON bool
}

func fitCommand(c *console.Console) *cobra.Command {
	var f fitFlags
	cmd := &cobra.Command{
		Use:   "fit TRACE",
		Short: "Find the smallest capacity at which each policy completes",
		Long: `Find the smallest capacity at which each policy completes a trace, to one page, and the shipped
devices that it fits. A run can fail with more memory than it passed with, so the capacity above
which no probe failed is shown too, and the devices are chosen by that.

A limit that the trace shows is lifted. Without --policy, the policies are those of compare.`,
		Example: `  simulate fit snapshot.pickle
  simulate fit snapshot.pickle --policy torch --policy torch:expandable_segments:True --outside 2GiB`,
		Args: arguments("TRACE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			rows, err := f.search(cmd.Context(), c, args[0])
			if err != nil {
				return err
			}
			runs := study.Map(rows, func(row analysis.Need) sim.Config { return row.Config })
			f.out.Answer = func(c *console.Console) { _ = showFits(c, rows, false) } // its error is returned below
			if err := f.out.Replay(c, cmd, runs); err != nil {
				return err
			}
			return showFits(c, rows, f.asJSON)
		},
	}
	f.policy.Add(cmd, flags.Repeated, "a policy's `SPEC`, NAME or NAME:key=value,key=value")
	f.hardware.Add(cmd, flags.Once)
	f.limit.Define(cmd, "limit", flags.Once, parse.Limit, "the allocator's own cap at every capacity, a `SIZE`")
	f.sizes.Add(cmd)
	flags.AddCheck(cmd, &f.check)
	f.out.Add(cmd)
	f.jobs.Add(cmd)
	flags.AddJSON(cmd, &f.asJSON)
	f.input.Add(cmd)
	return cmd
}

func (f *fitFlags) search(ctx context.Context, c *console.Console, path string) ([]analysis.Need, error) {
	device, err := f.hardware.Profile()
	if err != nil {
		return nil, err
	}
	t, err := f.input.OpenToReplay(c, path)
	if err != nil {
		return nil, err
	}
	specs := f.policy.All
	if len(specs) == 0 {
		if specs, err = flags.DefaultPolicies(ctx, c, t); err != nil {
			return nil, err
		}
	}
	bar := c.Progress("policies", len(specs))
	needs, warnings, err := analysis.Fit(ctx, analysis.FitQuestion{
		Config:   sim.Config{Trace: t, Hardware: device, Limit: f.limit.Or(0), Check: f.check},
		Policies: specs, Outside: f.sizes.Outside.Pointer(), Request: f.sizes.Request.Or(0),
		Jobs: f.jobs.Count(), Progress: func() { bar.Advance(1) }, OptionName: console.FlagOf,
	})
	bar.Stop()
	c.Warn(warnings...)
	return needs, err
}

func showFits(c *console.Console, rows []analysis.Need, asJSON bool) error {
	runs := study.Map(rows, func(row analysis.Need) result.Run { return row.Run })
	c.WarnOfRuns(runs)
	if asJSON {
		return cmp.Or(c.JSON(rows), console.FaultOf(runs))
	}
	table := [][]string{{"policy", "smallest capacity", "over the lower bound", "no failure above", "fits"}}
	shown := study.Map(runs, func(run result.Run) *study.Row { return &study.Row{Run: &run} })
	for i, row := range rows {
		marks := study.Map(study.CaveatsOf(shown[i:i+1]), func(caveat study.Caveat) string { return caveat.Mark })
		table = append(table, append([]string{row.Spec + " " + strings.Join(marks, "")}, fitCells(&row)...))
	}
	c.Columns(table)
	notes := study.Map(study.CaveatsOf(shown), study.Caveat.String)
	for _, row := range rows {
		if row.MinCapacityBytes != nil && row.LimitBytes == nil && row.BytesLimit != nil && *row.BytesLimit < row.CapacityBytes {
			notes = append(notes, fmt.Sprintf("%s limits itself to %v of its %v.", row.Spec, units.Bytes(*row.BytesLimit), *row.MinCapacityBytes))
		}
	}
	if len(notes) > 0 {
		c.Printf("")
	}
	for _, note := range notes {
		c.Printf("%s", note)
	}
	return console.FaultOf(runs)
}

func fitCells(row *analysis.Need) []string {
	if row.MinCapacityBytes == nil {
		return []string{"none", "", "", *row.Error}
	}
	const named = 3
	devices := strings.Join(row.FitsDevices, ", ")
	if len(row.FitsDevices) > named {
		devices = strings.Join(row.FitsDevices[:named], ", ") + " and all larger"
	}
	excess := *row.MinCapacityBytes - units.Bytes(row.PeakRequestedBytes)
	over := "+" + excess.String()
	if share := float64(excess) / float64(row.PeakRequestedBytes); share < 10 {
		over = signed(100*share) + "%"
	}
	return []string{row.MinCapacityBytes.String(), over, row.SafeCapacityBytes.String(), cmp.Or(devices, "no shipped device")}
}
