package serving

import (
	"errors"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// onDevice is the part of a cache whose pool is a simulated device, which charges time for its calls.
type onDevice struct {
	*setup
	config     sim.Config
	device     *sim.Device
	tokenBytes units.Bytes
	// allocated adds up the bytes that requests were given.
	allocated float64
	// settled is the device's time at the last elapse. Starting up costs the run nothing.
	settled units.Nanos
	// fault is the first error other than a refusal. It ends the run.
	fault error
}

func startDevice(s *setup, allocator policies.Spec, hardware *hw.Profile) (d onDevice, err error) {
	d = onDevice{setup: s, tokenBytes: s.shard.TokenBytes()}
	d.config = sim.Config{Policy: allocator, Hardware: hardware, Capacity: s.capacity}
	if s.blocks == 0 {
		// Several times what the running requests could ever hold, however they are rounded and placed.
		each := float64(s.Settings.MaxModelLen)*float64(d.tokenBytes) + float64(s.shard.Tensors())*float64(hardware.PageSize)
		d.config.Capacity = units.Bytes(min(4*each*float64(min(s.Settings.MaxNumSeqs, max(s.Traffic.Len(), 1))), float64(units.MaxBytes/4)))
	}
	if hardware.SRAM != nil {
		d.config.Spill = sim.SpillNone
	}
	if d.device, err = sim.NewDevice(d.config); err == nil {
		d.settled = d.device.Now()
	}
	return d, err
}

// served reports whether a call succeeded, and keeps an error that is no refusal.
func (d *onDevice) served(err error) bool {
	if err != nil && d.fault == nil && !errors.Is(err, hw.ErrOutOfMemory) && !errors.Is(err, policies.ErrRejected) {
		d.fault = err
	}
	return err == nil
}

func (d *onDevice) usageOf(held units.Bytes) usage {
	return usage{size: float64(d.capacity) / float64(d.tokenBytes), held: float64(held) / float64(d.tokenBytes)}
}

func (d *onDevice) elapse(length units.Nanos) (units.Nanos, error) {
	d.served(d.device.Advance(length))
	stall := max(d.device.Now()-d.settled-length, 0)
	d.settled = d.device.Now()
	return stall, d.fault
}

func (d *onDevice) finish() error {
	run := d.device.Finish()
	if run.Status == result.StatusError {
		return errors.New(*run.Error)
	}
	d.row.BytesMoved, d.row.AllocatedBlocks = run.BytesMoved, ceilDiv(int64(d.allocated/float64(d.tokenBytes)), int64(d.Settings.BlockSize))
	d.row.Warnings = append(d.row.Warnings, run.Warnings...)
	return d.fault
}
