package analysis

import (
	"cmp"
	"context"
	"fmt"

	"github.com/allocsim/allocsim/analysis/internal/capacity"
	"github.com/allocsim/allocsim/analysis/internal/scaling"
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Scale predicts a job's trace at the scale to, from its recordings at two or more other scales. A
// scale is the one number that differs between the runs, such as the batch size. Three recordings
// allow sizes that grow as its square. The trace's warnings say how much was left unpaired.
func Scale(ctx context.Context, recordings map[int]*trace.Trace, to int) (*trace.Trace, error) {
	model, err := scaling.New(ctx, recordings)
	if err != nil {
		return nil, err
	}
	return model.At(to)
}

// ScaleQuestion asks for the largest scale at which a job fits its memory.
type ScaleQuestion struct {
	// Recordings are runs of the job, by their scale.
	Recordings map[int]*trace.Trace
	// Config is the run, apart from its trace. If its memory is left to the hardware profile, 2% of that
	// is kept back, for the kernels that libraries load and for the error of the prediction.
	Config sim.Config
	// Policies take the place of Config.Policy in turn, if there are any.
	Policies []policies.Spec
	// Outside is the memory that others take of the device, or nil for its profile's allowance.
	Outside *units.Bytes
	// Jobs is how many policies may be searched at a time; 0 means one for each core.
	Jobs int
	// Progress, if set, is called when a policy is done, from the goroutine that searched it.
	Progress func()
}

// Largest is the largest scale that fits under one policy, and a row of the JSON of "simulate scale".
type Largest struct {
	// Run is the run at the largest scale or, if none fits, the failure at scale 1.
	result.Run
	// LargestScale is the largest scale that passed, and SafeScale the largest below which no probe
	// failed. Both are nil if none fits.
	LargestScale *int `json:"largest_scale"`
	SafeScale    *int `json:"safe_scale"`
	// UnpairedRequestsPercent and UnpairedBytesPercent are the part of the job whose sizes are guessed.
	UnpairedRequestsPercent float64 `json:"unpaired_requests_percent"`
	UnpairedBytesPercent    float64 `json:"unpaired_bytes_percent"`
}

// LargestScale finds the largest scale at which each policy completes the predicted trace.
func LargestScale(ctx context.Context, q ScaleQuestion) ([]Largest, error) {
	model, err := scaling.New(ctx, q.Recordings)
	if err != nil {
		return nil, err
	}
	config, notes, err := q.memory(model.Recorded())
	if err != nil {
		return nil, err
	}
	if len(q.Policies) == 0 {
		q.Policies = []policies.Spec{config.Policy}
	}
	rows := make([]Largest, len(q.Policies))
	work, ctx := capacity.Workers(ctx, q.Jobs)
	for i, policy := range q.Policies {
		config := config
		config.Policy = policy
		work.Go(func() error {
			if q.Progress != nil {
				defer q.Progress()
			}
			found, err := model.Largest(ctx, config)
			rows[i] = Largest{Run: found.Run, UnpairedRequestsPercent: model.Unpaired.Requests, UnpairedBytesPercent: model.Unpaired.Bytes}
			rows[i].Warnings = append(rows[i].Warnings, notes...)
			if found.Largest > 0 {
				rows[i].LargestScale, rows[i].SafeScale = &found.Largest, &found.Safe
			}
			return err
		})
	}
	return rows, work.Wait()
}

// memory returns the Config with the memory that the job is to fit, and what it assumed of that.
func (q *ScaleQuestion) memory(recorded trace.Recorded) (config sim.Config, notes []string, _ error) {
	const keptPercent = 2
	config = q.Config
	if own, known := hw.Recognize(recorded.Hardware); known && config.Hardware == nil && recorded.Capacity == 0 {
		config.Hardware = own
	}
	config.Trace = &trace.Trace{Header: trace.Header{Recorded: recorded}} // each probe brings its own
	device := config.Profile()
	if device.SRAM != nil {
		config.Spill = cmp.Or(config.Spill, sim.SpillNone) // with spilling, any scale would fit the SRAM
	}
	if config.Capacity > 0 && q.Outside != nil {
		return config, nil, hint.Usagef("%s and %s both set the memory that the job has: give one", hint.Capacity, hint.Outside)
	}
	if config.Capacity > 0 || config.Hardware == nil && q.Outside == nil && recorded.Capacity > 0 {
		return config, nil, nil
	}
	warn := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	name := device.Name
	config.Capacity = capacity.Room(device, q.Outside)
	unnamed := config.Hardware == nil && recorded.Profile == ""
	switch total := recorded.DeviceBytes; {
	case unnamed && total > 0 && q.Outside != nil:
		name, config.Capacity = "the recorded device", total-*q.Outside
	case unnamed && total > 0:
		name, config.Capacity = "the recorded device", capacity.RoomIn(total)
	case unnamed && cmp.Or(config.Limit, recorded.Limit) <= 0:
		warn("The recordings do not tell their device, so it is taken to be %s. Give yours with --hw or --capacity.", name)
	}
	if config.Capacity <= 0 {
		return config, nil, hint.Usagef("%s leaves nothing of the memory of %s", hint.Outside, name)
	}
	limit := cmp.Or(config.Limit, recorded.Limit)
	if room := config.Capacity - config.Capacity*keptPercent/100; device.SRAM == nil && (limit <= 0 || limit > room) {
		warn("Of the %v that %s has for the job, %d%% is kept back for the kernels that libraries load and for the error of the prediction.",
			config.Capacity, name, keptPercent)
		config.Capacity = room
	}
	return config, notes, nil
}
