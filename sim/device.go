package sim

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/internal/backend"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/sim/internal/observe"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Device is a simulated device with one policy, for a program that decides each request from the
// answers so far, and so has no trace. Its requests are on one stream, and it is used by one goroutine.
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
	if config.Trace != nil || config.Repack || config.AddressSeed != 0 || config.Baseline.Name() != "" || config.Detail != (Detail{}) || config.Progress != nil {
		return nil, errors.New("a device that is stepped takes no Trace, Baseline, Repack, AddressSeed, Detail or Progress")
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
	d.engine.OnFrees = append(d.engine.OnFrees, d.slots.Give)
	if framework, ok := backend.Of(config.realDevice).(backend.Framework); ok {
		framework.Bind(d.apply)
	}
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
	return d.apply(trace.Event{Op: trace.Alloc, Size: size})
}

// Free frees a block.
func (d *Device) Free(slot trace.Slot) error {
	_, err := d.apply(trace.Event{Op: trace.Free, Slot: slot})
	return err
}

// apply takes one event, as backend.Framework describes.
func (d *Device) apply(event trace.Event) (trace.Slot, error) {
	e, slot := d.engine, event.Slot
	switch event.Op {
	case trace.Alloc:
		return d.request(&trace.Event{Op: trace.Alloc, Size: event.Size, Stream: event.Stream})
	case trace.EmptyCache:
		return -1, d.event(func() { e.EmptyCache(0) })
	case trace.Free, trace.FreeRequest, trace.FreeComplete:
		if slot < 0 || int(slot) >= len(e.Blocks) || !e.Blocks[slot].Live() {
			return -1, fmt.Errorf("slot %d holds no block", slot)
		}
	default:
		return -1, fmt.Errorf("a device that is stepped takes no %v event", event.Op)
	}
	return slot, d.event(func() {
		switch event.Op {
		case trace.Free:
			e.Free(slot)
		case trace.FreeRequest:
			e.RequestFree(slot)
		default:
			e.CompleteFree(slot)
		}
	})
}

func (d *Device) request(event *trace.Event) (trace.Slot, error) {
	if event.Size <= 0 || event.Size > units.MaxBytes {
		return -1, fmt.Errorf("size %d is out of range", int64(event.Size))
	}
	event.Slot = d.slots.Take()
	d.engine.Grow(int(event.Slot) + 1)
	var refusal error
	fault := d.event(func() { refusal = d.engine.Request(event) })
	if err := cmp.Or(fault, refusal); err != nil {
		d.slots.Give(event.Slot)
		return -1, err
	}
	return event.Slot, nil
}

// Stats returns the memory statistics so far, without those that only the policy knows.
func (d *Device) Stats() result.MemoryStats { return d.engine.MemoryStats() }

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

// Policy returns the running policy, so that its state can be read or its calls timed with no
// simulator around them. The device knows nothing of a block that is placed by a direct call.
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
