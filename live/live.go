// Package live replays a trace on a real NVIDIA GPU, with the policy's own code, and measures it.
//
// The simulator runs the policy as in any other run, under its virtual clock, so the policy decides
// the same. Each of its driver calls and moves is also made for real, and timed.
package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/backend"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/live/internal/cuda"
	"github.com/allocsim/allocsim/live/internal/memory"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
)

// Replay is sim.Run on the first GPU that the process can see, and fills the row's measured figures.
// Without config.Hardware, it takes the GPU's shipped profile and the memory that is free.
// With config.Check, every block also holds a pattern that must last until the block is freed.
//
// If calls is not nil, it gets a CSV row for each call of the driver and of the policy, with the
// columns event, call, bytes, start_ns and duration_ns, and no header. Replays must not run side by side.
func Replay(ctx context.Context, config sim.Config, calls io.Writer) (_ result.Record, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	device, err := cuda.Open(0)
	if err != nil {
		return result.Record{}, err
	}
	defer func() { err = cmp.Or(err, device.Close()) }()
	r, err := newReplayer(ctx, device, config)
	if err != nil {
		return result.Record{}, err
	}
	defer func() { err = cmp.Or(err, r.close()) }()
	config, warnings, err := adapt(config, device)
	if err != nil {
		return result.Record{}, err
	}
	backend.Set(&config, r)
	record, err := sim.Run(ctx, config)
	if err != nil {
		return result.Record{}, err
	}
	record.Run.Measured = r.watch.figures(device.Name)
	record.Run.Warnings = append(record.Run.Warnings, warnings...)
	if calls != nil {
		err = r.watch.write(calls)
	}
	return record, err
}

// adapt completes a config for a GPU, and says where the replay departs from the simulator's.
func adapt(config sim.Config, device *cuda.Device) (_ sim.Config, warnings []string, _ error) {
	if config.Trace == nil {
		return config, nil, errors.New("a run needs a trace")
	}
	card, recognized, err := memory.Profile(device)
	if err != nil {
		return config, nil, err
	}
	if config.Hardware == nil {
		config.Hardware, config.Capacity = card, cmp.Or(config.Capacity, config.Trace.Recorded.Capacity)
		if !recognized {
			warnings = append(warnings, fmt.Sprintf("No profile matches %q, so the modelled times are those of %s.", device.Name, card.Name))
		}
	}
	if err := checkProfile(config.Hardware, device); err != nil {
		return config, nil, err
	}
	if config.Capacity > card.Capacity {
		return config, nil, hint.Errorf("a capacity of %v is more than the %v that %s has free: give less with %s",
			config.Capacity, card.Capacity, device.Name, hint.Capacity)
	}
	if config.Capacity == 0 && config.Hardware.Capacity > card.Capacity {
		config.Capacity = card.Capacity
	}
	if config.Trace.Start.MidRun() {
		config.Repack = true // a real driver cannot be made to give the recorded addresses
	}
	if config.Trace.Summary.Computes > 0 {
		warnings = append(warnings, "The trace's kernels are not run on the GPU, so only the modelled stall has waits for them.")
	}
	return config, warnings, nil
}

// checkProfile says why a GPU cannot stand for the device in a profile.
func checkProfile(profile *hw.Profile, device *cuda.Device) error {
	if profile.SRAM != nil || profile.PageSize%device.PageSize != 0 || profile.Alignment < wordSize {
		return fmt.Errorf("%s cannot stand for %s: that needs a profile with no SRAM, pages that are a multiple of %v, and an alignment of at least %v",
			device.Name, profile.Name, device.PageSize, wordSize)
	}
	return nil
}
