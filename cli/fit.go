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
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/replayable"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/internal/tracename"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

type fitFlags struct {
	policy                flags.Policy
	hardware              flags.Hardware
	limit                 flags.Values[units.Bytes]
	sizes                 flags.Unrecorded
	out                   flags.Out
	jobs                  flags.Jobs
	input                 flags.Trace
	check, repack, asJSON bool
}

func fitCommand(c *console.Console) *cobra.Command {
	var f fitFlags
	cmd := &cobra.Command{
		Use:   "fit TRACE...",
		Short: "Find the smallest capacity at which each policy completes",
		Long: `Find the smallest capacity at which each policy completes a trace, to one page, and the shipped
devices that it fits. A run can fail with more memory than it passed with, so the capacity above
which no probe failed is shown too, and the devices are chosen by that.

A limit that the trace shows is lifted. Without --policy, the policies are those of compare. Of
several traces, it also prints a summary.`,
		Example: `  simulate fit snapshot.pickle
  simulate fit snapshot.pickle --policy torch --policy torch:expandable_segments:True --outside 2GiB`,
		Args: someTraces,
		RunE: func(cmd *cobra.Command, args []string) error {
			rows, err := f.search(cmd.Context(), c, args)
			if err != nil {
				return err
			}
			f.out.Answer = func(c *console.Console) { _ = showFits(c, rows, false) } // its error is returned below
			if err := f.save(c, cmd, tracename.List(args), rows); err != nil {
				return err
			}
			return showFits(c, rows, f.asJSON)
		},
	}
	f.policy.Add(cmd, flags.Repeated, "a policy's `SPEC`, NAME or NAME:key=value,key=value")
	f.hardware.Add(cmd, flags.Once)
	f.limit.Define(cmd, "limit", flags.Once, parse.Limit, "the allocator's own cap at every capacity, a `SIZE`")
	f.sizes.Add(cmd)
	flags.AddRepack(cmd, &f.repack)
	flags.AddCheck(cmd, &f.check)
	f.out.Add(cmd)
	f.jobs.Add(cmd)
	flags.AddJSON(cmd, &f.asJSON)
	f.input.Add(cmd)
	return cmd
}

func (f *fitFlags) search(ctx context.Context, c *console.Console, paths []string) (rows []analysis.Need, _ error) {
	device, err := f.hardware.Profile()
	if err != nil {
		return nil, err
	}
	traces, faults := make([]*trace.Trace, len(paths)), make([]error, len(paths))
	for i, path := range paths {
		if traces[i], faults[i] = f.input.Read(c, path); faults[i] == nil {
			faults[i] = replayable.Check(traces[i])
		}
	}
	if len(paths) == 1 && faults[0] != nil {
		return nil, faults[0]
	}
	q := analysis.FitQuestion{
		Config:   sim.Config{Hardware: device, Limit: f.limit.Or(0), Check: f.check, Repack: f.repack},
		Policies: f.policy.All, Outside: f.sizes.Outside.Pointer(), Request: f.sizes.Request.Or(0),
		AnyOrder: true, Jobs: f.jobs.Count(), OptionName: console.FlagOf,
	}
	if !f.policy.Given() {
		if q.Policies, err = flags.DefaultPolicies(ctx, c, traces...); err != nil {
			return nil, err
		}
	}
	bar := c.Progress("searches", len(paths)*len(q.Policies))
	defer bar.Stop()
	q.Progress = func() { bar.Advance(1) }
	names := tracename.Apart(paths)
	for i, path := range paths {
		name := cmp.Or(names[path], tracename.Of(path))
		if faults[i] != nil {
			rows = append(rows, errorRows(name, q, faults[i])...)
			bar.Advance(float64(len(q.Policies)))
			continue
		}
		q.Config.Trace, traces[i].Name = traces[i], name
		needs, warnings, err := analysis.Fit(ctx, q)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for _, need := range needs {
			need.Warnings = append(need.Warnings, warnings...)
			rows = append(rows, need)
		}
	}
	return rows, nil
}

// errorRows stand for a trace that cannot be replayed, so that the others still get their answers.
func errorRows(name string, q analysis.FitQuestion, cause error) []analysis.Need {
	return study.Map(q.Policies, func(policy policies.Spec) analysis.Need {
		device := cmp.Or(q.Config.Hardware, hw.Default())
		return analysis.Need{FitsDevices: []string{}, Run: replayable.ErrorRow(result.Identity{
			Trace: name, Policy: policy.Name(), Spec: policy.String(), Options: policy.OptionsJSON(),
			Hardware: device.Name, CapacityBytes: int64(device.Capacity), CapacityRule: new(result.Smallest),
			MovesData: policy.Traits().MovesData, NeedsFuture: policy.Traits().NeedsFuture,
		}, console.WithFlags(cause))}
	})
}

// distinctRuns drops the rows of a policy or a trace that was given twice.
func distinctRuns(rows []analysis.Need) []analysis.Need {
	return study.UniqueBy(rows, func(row analysis.Need) string { return row.RunID })
}

// save makes the result folder, if one was asked for, by replaying the rows in full detail.
func (f *fitFlags) save(c *console.Console, cmd *cobra.Command, title string, rows []analysis.Need) (err error) {
	if !f.out.Given() {
		return nil
	}
	rows = distinctRuns(rows)
	records := make([]result.Record, len(rows))
	for i, row := range rows {
		if row.Config.Trace != nil {
			row.Config.Detail = sim.Detail{Timeline: true, Layout: true, Profiles: true}
			if records[i], err = sim.Run(cmd.Context(), row.Config); err != nil {
				return err
			}
		}
		records[i].Run = row.Run
	}
	return f.out.Write(c, cmd, &trace.Trace{Header: trace.Header{Name: title}}, records...)
}

func runsOf(rows []analysis.Need) []result.Run {
	return study.Map(rows, func(row analysis.Need) result.Run { return row.Run })
}

func showFits(c *console.Console, rows []analysis.Need, asJSON bool) error {
	runs := runsOf(rows)
	c.WarnOfRuns(runs)
	if asJSON {
		return cmp.Or(c.JSON(rows), console.FaultOf(runs))
	}
	marks := study.MarksOfRuns(study.New(runs).Runs)
	byTrace := study.GroupBy(rows, func(row analysis.Need) string { return row.Trace })
	if len(byTrace) == 1 {
		showFitTable(c, rows, marks, marks.Legend())
		return console.FaultOf(runs)
	}
	for _, rows := range byTrace {
		c.Printf("%s", rows[0].Trace)
		showFitTable(c, rows, marks, nil)
		c.Printf("")
	}
	return cmp.Or(c.ShowSummary("", runsOf(distinctRuns(rows)), false), console.FaultOf(runs))
}

func showFitTable(c *console.Console, rows []analysis.Need, marks study.Marks, notes []string) {
	table := [][]string{{"policy", "smallest capacity", "over the lower bound", "no failure above", "fits"}}
	bound, _ := study.New(runsOf(rows)).Cases[0].LowerBound()
	for _, row := range rows {
		table = append(table, append([]string{marks.Run(&study.Row{Run: &row.Run, Label: row.Spec})}, fitCells(&row, units.Bytes(bound))...))
	}
	c.Columns(table)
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
}

func fitCells(row *analysis.Need, bound units.Bytes) []string {
	if row.MinCapacityBytes == nil {
		cause, _, _ := strings.Cut(*row.Error, "\n")
		return []string{"none", "", "", cause}
	}
	const named = 3
	devices := strings.Join(row.FitsDevices, ", ")
	if len(row.FitsDevices) > named {
		devices = strings.Join(row.FitsDevices[:named], ", ") + " and all larger"
	}
	excess := *row.MinCapacityBytes - bound
	over := "+" + excess.String()
	if share := float64(excess) / float64(bound); share < 10 {
		over = console.Signed(100*share) + "%"
	}
	return []string{row.MinCapacityBytes.String(), over, row.SafeCapacityBytes.String(), cmp.Or(devices, "no shipped device")}
}
