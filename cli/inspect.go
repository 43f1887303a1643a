package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// inspection is the JSON of inspect. What the file does not tell is null.
type inspection struct {
	Format                string       `json:"format"`
	Device                *int         `json:"device"`
	Allocations           int64        `json:"allocations"`
	PeakRequestedBytes    units.Bytes  `json:"peak_requested_bytes"`
	StartsMidRun          bool         `json:"starts_mid_run"`
	InitialPoolBytes      *units.Bytes `json:"initial_pool_bytes"`
	RecordedPeakPoolBytes *units.Bytes `json:"recorded_peak_pool_bytes"`
	RecordedOOM           bool         `json:"recorded_oom"`
	Warnings              []string     `json:"warnings"`

	Trace                 string       `json:"trace"`
	TraceHash             string       `json:"trace_hash"`
	Events                int64        `json:"events"`
	ComputeEvents         int64        `json:"compute_events"`
	DurationNs            *units.Nanos `json:"duration_ns"`
	InitialBlocks         int          `json:"initial_blocks"`
	RecordedPolicies      []string     `json:"recorded_policies"`
	RecordedHardware      *string      `json:"recorded_hardware"`
	RecordedCapacityBytes *units.Bytes `json:"recorded_capacity_bytes"`
	RecordedLimitBytes    *units.Bytes `json:"recorded_limit_bytes"`
	FailedRequestBytes    *units.Bytes `json:"failed_request_bytes"`
}

func inspectCommand(c *console.Console) *cobra.Command {
	var (
		input  flags.Trace
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "inspect TRACE",
		Short: "Show what is in a trace",
		Long: `Show a trace's format, size and peak, what it tells of the run that made it, and what had to be
assumed to read it. The format and the compression are told from the content.`,
		Example: `  simulate inspect snapshot.pickle
  simulate inspect profile/ --json`,
		Args: arguments("TRACE"),
		RunE: func(_ *cobra.Command, args []string) error {
			t, err := input.Open(c, args[0])
			if err != nil {
				return err
			}
			if asJSON {
				return c.JSON(inspect(t))
			}
			c.Columns(append(contentRows(t), recordingRows(t)...))
			return nil
		},
	}
	flags.AddJSON(cmd, &asJSON)
	input.Add(cmd)
	return cmd
}

func inspect(t *trace.Trace) inspection {
	found := inspection{
		Format: t.Format, Device: t.Device, Allocations: t.Summary.Allocations, PeakRequestedBytes: t.Summary.PeakRequested,
		StartsMidRun: t.Start.MidRun(), InitialPoolBytes: known(t.Start.PoolBytes),
		RecordedPeakPoolBytes: known(t.Recorded.PeakPoolBytes), RecordedOOM: t.Recorded.OOM != nil || t.Summary.Failures > 0,
		Warnings: append([]string{}, t.Warnings...),
		Trace:    t.Name, TraceHash: t.Hash, Events: t.Summary.Events, ComputeEvents: t.Summary.Computes,
		InitialBlocks: len(t.Start.Blocks), RecordedPolicies: append([]string{}, t.Recorded.Policies...),
		RecordedHardware: known(t.Recorded.Hardware), RecordedCapacityBytes: known(t.Recorded.Capacity),
		RecordedLimitBytes: known(t.Recorded.Limit),
	}
	if !found.StartsMidRun {
		found.InitialPoolBytes = new(units.Bytes(0))
	}
	if t.Clock == trace.HostClock {
		found.DurationNs = new(t.Summary.LastTime - t.Summary.FirstTime)
	}
	if t.Recorded.OOM != nil {
		found.FailedRequestBytes = known(t.Recorded.OOM.Size)
	}
	return found
}

// known returns nil for the zero that a trace's header has for an unknown value.
func known[T comparable](value T) *T {
	var unknown T
	if value == unknown {
		return nil
	}
	return &value
}

func contentRows(t *trace.Trace) [][]string {
	rows := [][]string{{"trace", t.Name}, {"format", t.Format}}
	if t.Device != nil {
		rows = append(rows, []string{"device", strconv.Itoa(*t.Device)})
	}
	events := console.Grouped(t.Summary.Events)
	if t.Summary.Computes > 0 {
		events += ", " + console.Grouped(t.Summary.Computes) + " of them compute"
	}
	if t.Clock == trace.HostClock {
		events += fmt.Sprintf(", over %.4g s", (t.Summary.LastTime - t.Summary.FirstTime).Seconds())
	}
	start := "empty"
	if t.Start.MidRun() {
		start = "mid-run, with " + console.Grouped(len(t.Start.Blocks)) + " live blocks"
		if t.Start.PoolBytes > 0 {
			start += " in a pool of " + t.Start.PoolBytes.String()
		}
	}
	return append(rows,
		[]string{"events", events},
		[]string{"allocations", console.Grouped(t.Summary.Allocations)},
		[]string{"peak requested", console.Exactly(t.Summary.PeakRequested)},
		[]string{"starts", start})
}

func recordingRows(t *trace.Trace) (rows [][]string) {
	recorded := t.Recorded
	add := func(present bool, name, value string) {
		if present {
			rows = append(rows, []string{name, value})
		}
	}
	limit := console.Exactly(recorded.Limit)
	if recorded.LimitBelow > 0 {
		limit = fmt.Sprintf("at least %v, below %v", recorded.Limit, recorded.LimitBelow)
	}
	policy := "recorded policy"
	if t.Clock != trace.HostClock && recorded.Profile != "" {
		policy = "runtime's planner" // of a model, nothing was recorded
	}
	add(len(recorded.Policies) > 0, policy, strings.Join(recorded.Policies, " or "))
	add(recorded.Hardware != "", "recorded on", recorded.Hardware)
	add(recorded.PeakPoolBytes > 0, "recorded peak pool", console.Exactly(recorded.PeakPoolBytes))
	add(recorded.Capacity > 0, "recorded capacity", console.Exactly(recorded.Capacity))
	add(recorded.Limit > 0, "recorded limit", limit)
	outOfMemory := "no"
	if oom := recorded.OOM; oom != nil && oom.Size > 0 {
		outOfMemory = "yes, on a request of " + console.Exactly(oom.Size)
	} else if oom != nil || t.Summary.Failures > 0 {
		outOfMemory = "yes"
	}
	return append(rows, []string{"ran out of memory", outOfMemory})
}
