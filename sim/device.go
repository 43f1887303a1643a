package sim

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/sim/internal/observe"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Device is a simulated device with one policy, for a program that decides each request from the
// answers so far, and so has no trace. It is used by one goroutine.
//
// After a fault of the policy, every step returns an error.
type Device struct {
	config Config
	engine *engine.Engine
	slots  slots.Pool[trace.Slot]
}

// NewDevice starts a device at time 0. Of config it takes Policy, Hardware, Capacity, Limit, Spill
// and Check; to set what concerns a trace is an error.
func NewDevice(config Config) (*Device, error) {
	if config.Trace != nil || config.Repack || config.Baseline.Name() != "" || config.Detail != (Detail{}) || config.Progress != nil {
		return nil, errors.New("a device that is stepped takes no Trace, Baseline, Repack, Detail or Progress")
	}
	config.Trace, config.KeepGoing = &trace.Trace{}, true
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	if config.Policy.Traits().NeedsFuture {
		return nil, fmt.Errorf("%s needs the whole trace in advance, so it cannot be stepped", config.Policy.Name())
	}
	d := &Device{config: config, engine: config.newEngine(nil)}
	if config.Check {
		observe.Check(d.engine)
	}
	if err := d.event(func() { d.engine.Start(d.engine.Env(), nil) }); err != nil {
		return nil, err
	}
	return d, nil
}

// Alloc requests a block and returns the slot that names it until it is freed. After a refusal,
// which wraps hw.ErrOutOfMemory or policies.ErrRejected, the device can go on.
func (d *Device) Alloc(size units.Bytes) (trace.Slot, error) {
	if size <= 0 || size > units.MaxBytes {
		return -1, fmt.Errorf("size %d is out of range", int64(size))
	}
	slot := d.slots.Take()
	d.engine.Grow(int(slot) + 1)
	var refusal error
	fault := d.event(func() { refusal = d.engine.Request(&trace.Event{Op: trace.Alloc, Slot: slot, Size: size}) })
	if err := cmp.Or(fault, refusal); err != nil {
		d.slots.Give(slot)
		return -1, err
	}
	return slot, nil
}

// Free frees a block.
func (d *Device) Free(slot trace.Slot) error {
	if slot < 0 || int(slot) >= len(d.engine.Blocks) || !d.engine.Blocks[slot].Live() {
		return fmt.Errorf("slot %d holds no block", slot)
	}
	d.slots.Give(slot)
	return d.event(func() { d.engine.Free(slot) })
}

// Advance lets the program spend time. The policy's timers and background copies go on meanwhile.
func (d *Device) Advance(length units.Nanos) error {
	if length < 0 || length > engine.Horizon-d.Now() {
		return fmt.Errorf("time cannot advance by %v", length)
	}
	return d.step(func() { d.engine.Advance(length) })
}

// Now returns the virtual time, which includes what the allocator has cost.
func (d *Device) Now() units.Nanos { return d.engine.Now() }

// InUse returns the bytes that the policy holds for the live blocks, its rounding included.
func (d *Device) InUse() units.Bytes { return d.engine.InUse }

// Driver returns the device's driver, for a program that maps memory itself beside the policy. Its
// calls take from the same capacity and cost time, and one that no real driver would accept panics.
func (d *Device) Driver() policies.Driver { return d.engine.Env().Driver }

// Policy returns the running policy, for a benchmark to call with no simulator around it. The
// device knows nothing of the blocks that are placed in that way.
func (d *Device) Policy() policies.Policy { return d.engine.Allocator() }

// Finish is the last call, and returns its row. The status and the fragmentation are those of the first
// refusal, if there was one. The row has no profile, and no run id, since no trace identifies the run.
func (d *Device) Finish() result.Run {
	row := d.config.finish(d.engine)
	row.RunID = ""
	return row
}

// event is a step that counts as one of the run's events, as a pause does not.
func (d *Device) event(do func()) error {
	defer d.engine.Next()
	return d.step(do)
}

func (d *Device) step(do func()) error {
	e := d.engine
	if !e.Stopped {
		e.Guard(do)
	}
	if e.Stopped {
		return fmt.Errorf("the device has stopped: %s", e.Cause)
	}
	return nil
}
