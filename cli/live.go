package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
)

// MainLive is Main for the simulate-live command line. It is handed the replay, so that this package
// needs no cgo:
//
//	func main() { cli.MainLive(live.Replay) }
func MainLive(replay func(context.Context, sim.Config, io.Writer) (result.Record, error)) {
	runMain(func(c *console.Console) *cobra.Command {
		root := newRoot(c, "simulate-live")
		root.Short = "Replay allocation traces against allocator policies on a real GPU"
		root.Long = "simulate-live runs the simulator's policies on a real NVIDIA GPU, and measures them."
		root.Example = "  simulate-live replay snapshot.pickle --policy tlsf"
		root.AddCommand(replayCommand(c, replay))
		completeBuiltIns(root)
		return root
	})
}

func replayCommand(c *console.Console, replay func(context.Context, sim.Config, io.Writer) (result.Record, error)) *cobra.Command {
	var f flags.Experiment
	var callsFile flags.Values[string]
	m := measurer{replay: replay}
	cmd := &cobra.Command{
		Use:   "replay TRACE...",
		Short: "Replay traces on the GPU, and measure each policy",
		Long: `Do as "simulate compare" does, but make every driver call and every copy on the first GPU that
CUDA_VISIBLE_DEVICES shows, at the trace's own pace. Rows have measured times beside the modelled ones.

Without --hw, the model is the GPU's shipped profile, and the capacity is the memory that is free.`,
		Example: `  simulate-live replay snapshot.pickle --policy tlsf --policy torch --replays 5
  simulate-live replay snapshot.pickle --policy tlsf:defrag=compact --capacity 1.05x --check`,
		Args: someTraces,
		RunE: func(cmd *cobra.Command, args []string) error {
			opts := f.Options()
			opts.Replayer = &m
			if !callsFile.Given() {
				return compare(c, cmd, &f, args, opts)
			}
			path := callsFile.All[0]
			if slices.ContainsFunc(args, func(trace string) bool { return safefile.Same(trace, path) }) {
				return fmt.Errorf("%s is an input, which replay never overwrites: give --calls another name", path)
			}
			return m.logTo(path, func() error { return compare(c, cmd, &f, args, opts) })
		},
	}
	cmd.Flags().SortFlags = false
	m.replays.Define(cmd, "replays", flags.Once, parse.Count, "make each run `N` times, and report the one with the median stall")
	callsFile.Define(cmd, "calls", flags.Once, flags.ParsePath, "write the time of every call of the driver and the policy to this CSV `FILE`")
	f.Add(cmd, "also write a result folder, `DIR`, with plots and a report")
	cmd.Flags().Lookup("check").Usage = "test every placement, and fill each block with a pattern that must survive every move and remap"
	cmd.Flags().Lookup("hw").Usage = "hardware profile for the modelled times, `NAME|FILE` (default: the GPU's); repeatable"
	return cmd
}

// callLogVersion is the format of what --calls writes, which package calibrate reads.
const callLogVersion = "1"

// measurer makes each run of an experiment on the GPU.
type measurer struct {
	replay  func(context.Context, sim.Config, io.Writer) (result.Record, error)
	replays flags.Values[int]
	calls   *csv.Writer
	// made counts the replays of all runs.
	made int
}

func (m *measurer) logTo(path string, work func() error) error {
	file, err := safefile.Create(path)
	if err != nil {
		return err
	}
	defer file.Discard()
	m.calls = csv.NewWriter(file)
	_ = m.calls.Write([]string{"version", "replay", "spec", "event", "call", "bytes", "start_ns", "duration_ns"}) // Error reports a failure
	if err = work(); m.made == 0 {
		return err
	}
	m.calls.Flush()
	if m.calls.Error() != nil {
		return fmt.Errorf("write %s: %w", path, safefile.Cause(m.calls.Error()))
	}
	return cmp.Or(file.Commit(), err) // the calls that led up to a failure are worth keeping
}

// Replay returns the replay with the median stall, or the first that ends in an error.
func (m *measurer) Replay(ctx context.Context, config sim.Config) (result.Record, error) {
	var records []result.Record
	for range m.replays.Or(1) {
		record, err := m.once(ctx, config)
		if err != nil || record.Run.Status == result.StatusError {
			return record, err
		}
		records, config.Progress = append(records, record), nil
	}
	slices.SortFunc(records, func(a, b result.Record) int { return cmp.Compare(*a.Run.MeasuredStallNs, *b.Run.MeasuredStallNs) })
	median := records[(len(records)-1)/2]
	median.Run.MeasuredStallMinNs, median.Run.MeasuredStallMaxNs = records[0].Run.MeasuredStallNs, records[len(records)-1].Run.MeasuredStallNs
	return median, nil
}

func (m *measurer) once(ctx context.Context, config sim.Config) (result.Record, error) {
	if m.calls == nil {
		return m.replay(ctx, config, nil)
	}
	var calls bytes.Buffer
	record, err := m.replay(ctx, config, &calls)
	if err != nil {
		return record, err
	}
	which := []string{callLogVersion, strconv.Itoa(m.made), record.Run.Spec}
	m.made++
	for line := range strings.FieldsSeq(calls.String()) {
		_ = m.calls.Write(append(which, strings.Split(line, ",")...))
	}
	return record, nil
}
