package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/analysis"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/internal/sweep"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

type fitFlags struct {
	policy        policyFlag
	hardware      hardwareFlag
	limit         values[units.Bytes]
	outside       outsideFlag
	request       requestFlag
	out           outFlags
	jobs          jobsFlag
	input         traceFlags
	check, asJSON bool
}

func fitCommand(c *console) *cobra.Command {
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
			runs := make([]sim.Config, len(rows))
			for i, row := range rows {
				runs[i] = row.Config
			}
			f.out.answer = func(c *console) { _ = showFits(c, rows, false) } // its error is returned below
			if err := f.out.replay(c, cmd, runs); err != nil {
				return err
			}
			return showFits(c, rows, f.asJSON)
		},
	}
	f.policy.add(cmd, repeated, "a policy's `SPEC`, NAME or NAME:key=value,key=value")
	f.hardware.add(cmd, once)
	f.limit.define(cmd, "limit", once, sweep.ParseLimit, "the allocator's own cap at every capacity, a `SIZE`")
	f.outside.add(cmd)
	f.request.add(cmd)
	addCheckFlag(cmd, &f.check)
	f.out.add(cmd)
	f.jobs.add(cmd)
	addJSONFlag(cmd, &f.asJSON)
	f.input.add(cmd)
	return cmd
}

func (f *fitFlags) search(ctx context.Context, c *console, path string) ([]analysis.Need, error) {
	device, err := f.hardware.profile()
	if err != nil {
		return nil, err
	}
	t, err := f.input.openToReplay(c, path)
	if err != nil {
		return nil, err
	}
	specs := f.policy.all
	if len(specs) == 0 {
		if specs, err = defaultPolicies(ctx, c, t); err != nil {
			return nil, err
		}
	}
	bar := c.progress("policies", len(specs))
	needs, warnings, err := analysis.Fit(ctx, analysis.FitQuestion{
		Config:   sim.Config{Trace: t, Hardware: device, Limit: f.limit.or(0), Check: f.check},
		Policies: specs, Outside: f.outside.pointer(), Request: f.request.or(0),
		Jobs: f.jobs.count(), Progress: func() { bar.Advance(1) },
	})
	bar.stop()
	c.warn(warnings...)
	return needs, err
}

func showFits(c *console, rows []analysis.Need, asJSON bool) error {
	runs := make([]result.Run, len(rows))
	for i, row := range rows {
		runs[i] = row.Run
	}
	c.warnOfRuns(runs)
	if asJSON {
		return cmp.Or(c.json(rows), faultOf(runs))
	}
	table := [][]string{{"policy", "smallest capacity", "over the lower bound", "no failure above", "fits"}}
	applies := make([]bool, len(study.Caveats))
	for _, row := range rows {
		label := row.Spec + " "
		for i, caveat := range study.Caveats {
			if caveat.Applies(&study.Run{Run: &row.Run}) {
				label, applies[i] = label+caveat.Mark, true
			}
		}
		table = append(table, append([]string{label}, fitCells(&row)...))
	}
	c.columns(table)
	var notes []string
	for i, caveat := range study.Caveats {
		if applies[i] {
			notes = append(notes, fmt.Sprintf("%s %s: %s", caveat.Mark, caveat.Name, caveat.Meaning))
		}
	}
	for _, row := range rows {
		if row.MinCapacityBytes != nil && row.LimitBytes == nil && row.BytesLimit != nil && *row.BytesLimit < row.CapacityBytes {
			notes = append(notes, fmt.Sprintf("%s limits itself to %v of its %v.", row.Spec, units.Bytes(*row.BytesLimit), *row.MinCapacityBytes))
		}
	}
	if len(notes) > 0 {
		c.printf("")
	}
	for _, note := range notes {
		c.printf("%s", note)
	}
	return faultOf(runs)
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
