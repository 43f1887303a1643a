package engine

import (
	"fmt"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Launch queues a piece of work on a stream. If the work has a duration, source is the device on
// which that was measured.
func (e *Engine) Launch(stream trace.Stream, work *trace.Work, source *hw.Profile) {
	spilled := 0.0
	if e.tiers != nil {
		spilled = e.spilledShare(work.Buffers)
	}
	for _, slot := range work.Buffers {
		e.touch(slot)
	}
	length, busy := e.price(work, source, spilled)
	during := e.clock.launch(stream, length, min(toNanos(busy.memory+busy.sram), length))
	e.meter.add(during, busy.watts(e.Hardware.Power, during.end-during.start), work.Operations)
	e.meter.settle(e.clock.host)
	for _, o := range e.OnWork {
		o.Launched(work, during.end-during.start)
	}
}

// BeginPhase marks the start of a named part of the program.
func (e *Engine) BeginPhase(phase *trace.Work) {
	for _, o := range e.OnWork {
		o.PhaseBegan(phase)
	}
}

func (e *Engine) touch(slot trace.Slot) {
	if !e.Blocks[slot].Resident() {
		return
	}
	if e.toucher != nil {
		e.toucher.Touch(slot)
	}
	if e.tiers != nil {
		e.tiers.touch(slot)
	}
}

// price returns how long work takes by itself, and what it keeps busy meanwhile.
func (e *Engine) price(work *trace.Work, source *hw.Profile, spilled float64) (units.Nanos, demand) {
	if work.Duration == 0 {
		busy := demandOf(e.Hardware, work, spilled)
		return toNanos(busy.length()), busy
	}
	if work.Operations == 0 && work.Bytes == 0 {
		// Most such kernels are element-wise, so take it for as much traffic as fills its time.
		e.Warn("Kernels with neither operation nor byte counts are taken to be bound by memory.")
		rate := source.AchievedBandwidth
		if source.SRAM != nil {
			rate = source.SRAM.Bandwidth
		}
		traffic := min(work.Duration.Seconds()*rate, float64(units.MaxBytes))
		work = &trace.Work{Duration: work.Duration, Bytes: units.Bytes(traffic)}
	}
	busy, there := demandOf(e.Hardware, work, spilled), demandOf(source, work, 0).length()
	if there == 0 || busy.length() == there {
		return work.Duration, busy
	}
	if !e.warnedScaled {
		e.warnedScaled = true
		if source == e.Hardware && spilled > 0 {
			e.Assume("Kernel times are taken to be those with every buffer in the SRAM, and are scaled for buffers that spilled.")
		} else {
			e.Assume(fmt.Sprintf("Kernel times recorded on %s are scaled to %s by the ratio of their rooflines.", source.Name, e.Hardware.Name))
		}
	}
	return toNanos(float64(work.Duration) * busy.length() / there), busy
}
