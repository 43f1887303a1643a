package sim

import (
	"fmt"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// compute queues a piece of work on its stream.
func (r *replay) compute(stream trace.Stream, work *trace.Work) {
	spilled := 0.0
	if r.tiers != nil {
		spilled = r.spilledShare(work.Buffers)
	}
	for _, slot := range work.Buffers {
		r.touch(slot)
	}
	length, busy := r.price(work, spilled)
	during := r.clock.launch(stream, length, min(toNanos(busy.memory+busy.sram), length))
	r.meter.add(during, busy.watts(r.hardware.Power, during.end-during.start), work.Operations)
	r.meter.settle(r.clock.host)
	r.profiler.ran(work, during.end-during.start, r.tally())
}

func (r *replay) touch(slot trace.Slot) {
	if b := &r.blocks[slot]; b.state == vacant || b.spilled {
		return
	}
	if r.toucher != nil {
		r.toucher.Touch(slot)
	}
	if r.tiers != nil {
		r.tiers.touch(slot)
	}
}

// price returns how long work takes by itself, and what it keeps busy meanwhile.
func (r *replay) price(work *trace.Work, spilled float64) (units.Nanos, demand) {
	if work.Duration == 0 {
		busy := demandOf(r.hardware, work, spilled)
		return toNanos(busy.length()), busy
	}
	source := r.recordedOn
	if source == nil {
		source = r.hardware
		r.noteUnknownSource()
	}
	if work.Operations == 0 && work.Bytes == 0 {
		// Most such kernels are element-wise, so take it for as much traffic as fills its time.
		r.warn("Kernels with neither operation nor byte counts are taken to be bound by memory.")
		rate := source.AchievedBandwidth
		if source.SRAM != nil {
			rate = source.SRAM.Bandwidth
		}
		traffic := min(work.Duration.Seconds()*rate, float64(units.MaxBytes))
		work = &trace.Work{Duration: work.Duration, Bytes: units.Bytes(traffic)}
	}
	busy, there := demandOf(r.hardware, work, spilled), demandOf(source, work, 0).length()
	if there == 0 || busy.length() == there {
		return work.Duration, busy
	}
	if !r.warnedScaled {
		r.warnedScaled, r.estimate = true, true
		if source == r.hardware && spilled > 0 {
			r.warn("Kernel times are taken to be those with every buffer in the SRAM, and are scaled for buffers that spilled.")
		} else {
			r.warn(fmt.Sprintf("Kernel times recorded on %s are scaled to %s by the ratio of their rooflines.", source.Name, r.hardware.Name))
		}
	}
	return toNanos(float64(work.Duration) * busy.length() / there), busy
}

func (r *replay) noteUnknownSource() {
	if r.warnedUnscaled {
		return
	}
	r.warnedUnscaled = true
	if name := r.trace.Recorded.Hardware; name != "" {
		r.estimate = true
		r.warn(fmt.Sprintf("No profile matches the recording's device, %q, so its kernel times are used as recorded.", name))
	} else {
		r.warn("The trace names no device, so its kernel times are used as recorded.")
	}
}
