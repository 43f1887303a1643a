package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/analysis"
	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

type scaleFlags struct {
	to                       flags.Values[int]
	out                      flags.Values[string]
	policy                   flags.Policy
	hardware                 flags.Hardware
	capacity, limit, outside flags.Values[units.Bytes]
	jobs                     flags.Jobs
	input                    flags.Trace
	asJSON                   bool
}

func scaleCommand(c *console.Console) *cobra.Command {
	var f scaleFlags
	cmd := &cobra.Command{
		Use:   "scale N=TRACE N=TRACE [N=TRACE...]",
		Short: "Predict a job at another batch size, or find the largest that fits",
		Long: `Predict a job at a size at which it never ran, from short recordings at small sizes. N is the one
number that differs between the runs, such as the batch size. Two recordings allow requests that
grow in a straight line. Three also allow a square, as attention has with the sequence length.

With --to and --out, write the predicted trace, which every other command reads. Without, find the
largest size that fits the device under each policy; the default policies are those of compare.
Every result is an estimate.`,
		Example: `  simulate scale 2=b2.pickle 4=b4.pickle --hw h100
  simulate scale 2=b2.pickle 4=b4.pickle --to 24 --out b24.parquet
  simulate scale 256=s256.pickle 512=s512.pickle 768=s768.pickle --capacity 22GiB`,
		RunE: func(cmd *cobra.Command, args []string) error {
			paths, err := parseScaledPaths(args)
			if err = cmp.Or(err, f.check(cmd, paths)); err != nil {
				return err
			}
			recordings := map[int]*trace.Trace{}
			for _, scale := range slices.Sorted(maps.Keys(paths)) {
				if recordings[scale], err = f.input.OpenToReplay(c, paths[scale]); err != nil {
					return err
				}
			}
			if !f.to.Given() {
				return f.search(cmd.Context(), c, recordings)
			}
			t, err := console.During(c, "pairing", func() (*trace.Trace, error) { return analysis.Scale(cmd.Context(), recordings, f.to.All[0]) })
			if err != nil {
				return err
			}
			c.Warn(t.Warnings...)
			return saveTrace(c, t, f.out.All[0])
		},
	}
	f.to.Define(cmd, "to", flags.Once, parse.Count, "predict the trace at size `N`")
	f.out.Define(cmd, "out", flags.Once, flags.ParsePath, "the `FILE` for that trace, .parquet or .csv")
	f.policy.Add(cmd, flags.Repeated, "a policy's `SPEC`, NAME or NAME:key=value,key=value")
	f.hardware.Add(cmd, flags.Once)
	f.capacity.Define(cmd, "capacity", flags.Once, parse.Size, "memory that the driver can give, a `SIZE` such as 8GiB")
	f.limit.Define(cmd, "limit", flags.Once, parse.Limit, "the allocator's own cap, a `SIZE`, or none to lift the recordings'")
	f.outside.Define(cmd, "outside", flags.Once, units.ParseBytes,
		"`SIZE` that the context, NCCL and other processes take (default: the profile's allowance)")
	f.jobs.Add(cmd)
	flags.AddJSON(cmd, &f.asJSON)
	f.input.Add(cmd)
	return cmd
}

// parseScaledPaths reads the arguments N=TRACE.
func parseScaledPaths(args []string) (map[int]string, error) {
	paths := map[int]string{}
	for _, arg := range args {
		number, path, _ := strings.Cut(arg, "=")
		scale, err := parse.Count(number)
		if err != nil || path == "" {
			return nil, hint.Usagef("%q is not N=TRACE: put the size of the run, a whole number above 0, before its file, as in 2=b2.pickle", arg)
		}
		if paths[scale] != "" {
			return nil, hint.Usagef("size %d is given twice: each recording needs a size of its own", scale)
		}
		paths[scale] = path
	}
	if len(paths) < 2 {
		return nil, hint.Usagef("give recordings at two sizes or more, as in 2=b2.pickle 4=b4.pickle")
	}
	return paths, nil
}

// check refuses the flags that would have no effect, and an output that is an input.
func (f *scaleFlags) check(cmd *cobra.Command, paths map[int]string) error {
	if f.to.Given() != f.out.Given() {
		return hint.Usagef("--to N and --out FILE go together: they write the trace for size N")
	}
	if !f.to.Given() {
		return nil
	}
	for _, name := range []string{"policy", "hw", "capacity", "limit", "outside", "json"} {
		if cmd.Flags().Changed(name) {
			return hint.Usagef("--%s concerns the search for the largest size, and --to only writes a trace", name)
		}
	}
	for _, path := range paths {
		if safefile.Same(path, f.out.All[0]) {
			return fmt.Errorf("%s is a recording, which scale never overwrites: give the output another name", f.out.All[0])
		}
	}
	return nil
}

func (f *scaleFlags) search(ctx context.Context, c *console.Console, recordings map[int]*trace.Trace) error {
	device, err := f.hardware.Profile()
	if err != nil {
		return err
	}
	specs := f.policy.All
	if len(specs) == 0 {
		if specs, err = flags.DefaultPolicies(ctx, c, recordings[slices.Max(slices.Collect(maps.Keys(recordings)))]); err != nil {
			return err
		}
	}
	bar := c.Progress("policies", len(specs))
	rows, err := analysis.LargestScale(ctx, analysis.ScaleQuestion{
		Config:     sim.Config{Hardware: device, Capacity: f.capacity.Or(0), Limit: f.limit.Or(0)},
		Recordings: recordings, Policies: specs, Outside: f.outside.Pointer(),
		Jobs: f.jobs.Count(), Progress: func() { bar.Advance(1) },
	})
	if bar.Stop(); err != nil {
		return err
	}
	runs := study.Map(rows, func(row analysis.Largest) result.Run { return row.Run })
	for _, run := range runs {
		c.Warn(run.Warnings...) // The rows' traces differ only in size, so their names would tell nothing.
	}
	if f.asJSON {
		return cmp.Or(c.JSON(rows), console.FaultOf(runs))
	}
	showLargest(c, rows, device)
	return console.FaultOf(runs)
}

// showLargest names the device only if it was given; any other is an assumption, and has its warning.
func showLargest(c *console.Console, rows []analysis.Largest, device *hw.Profile) {
	memory := units.Bytes(rows[0].CapacityBytes).String()
	if device != nil {
		memory += " on " + device.Name
	}
	if limit := rows[0].LimitBytes; limit != nil && *limit < rows[0].CapacityBytes {
		memory = fmt.Sprintf("a limit of %v", units.Bytes(*limit))
	}
	c.Printf("The largest size that fits %s, as an estimate:\n", memory)
	table := [][]string{{"policy", "largest size", "no failure up to", "peak requested", "peak reserved"}}
	shown := study.Map(rows, func(row analysis.Largest) *study.Row {
		row.Estimate = false // the heading says it of them all
		return &study.Row{Run: &row.Run}
	})
	for i, row := range rows {
		marks := study.Map(study.CaveatsOf(shown[i:i+1]), func(caveat study.Caveat) string { return caveat.Mark })
		cells := []string{row.Spec + " " + strings.Join(marks, "")}
		if row.LargestScale == nil {
			cells = append(cells, "none", "", "", *row.Error)
		} else {
			cells = append(cells, console.Grouped(*row.LargestScale), console.Grouped(*row.SafeScale),
				units.Bytes(row.PeakRequestedBytes).String(), units.Bytes(row.PeakPoolBytes).String())
		}
		table = append(table, cells)
	}
	c.Columns(table)
	for i, caveat := range study.CaveatsOf(shown) {
		if i == 0 {
			c.Printf("")
		}
		c.Printf("%s", caveat.String())
	}
}
