package engine

import (
	"fmt"
	"math"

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
	during := e.clock.launch(stream, length, min(toNanos(busy.fetch+busy.memory+busy.sram), length))
	e.meter.add(during, busy.watts(e.Hardware.Power, during.end-during.start), work.Operations)
	e.meter.settle(e.clock.host)
	for _, queued := range e.OnStreams {
		queued(stream, during.start, during.end)
	}
	for _, o := range e.OnWork {
		o.Launched(work, during.end-during.start)
	}
}

// BeginPhase marks the start of a named part of the program.
func (e *Engine) BeginPhase(phase *trace.Work) {
	if e.phase = ""; phase != nil {
		e.phase = phase.Name
	}
	for _, o := range e.OnWork {
		o.PhaseBegan(phase)
	}
}

func (e *Engine) touch(slot trace.Slot) {
	if !e.Blocks[slot].Resident() {
		return
	}
	if e.toucher != nil && e.memberAt(slot) == nil {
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
	if counted := withCounts(work, source); counted != work {
		e.Warn("Kernels with neither operation nor byte counts are taken to be bound by memory.")
		work = counted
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

// withCounts takes work that has only a duration, measured on source, for as much traffic as fills
// that time, since most such kernels are element-wise. It returns any other work as it is.
func withCounts(work *trace.Work, source *hw.Profile) *trace.Work {
	if work.Duration == 0 || work.Operations != 0 || work.Bytes != 0 {
		return work
	}
	rate := source.AchievedBandwidth
	if source.SRAM != nil {
		rate = source.SRAM.Bandwidth
	}
	return &trace.Work{Duration: work.Duration, Bytes: units.Bytes(min(work.Duration.Seconds()*rate, float64(units.MaxBytes)))}
}

// demand is how long a piece of work keeps each part of a device busy, in nanoseconds.
type demand struct {
	compute, memory, sram, link float64
	// fetch is the time for which the work waits while its weights come from main memory to the SRAM.
	fetch float64
}

// demandOf applies a device's achieved rates to work, of whose traffic spilled is the share that
// goes to main memory on a device with SRAM.
func demandOf(device *hw.Profile, work *trace.Work, spilled float64) demand {
	d := demand{compute: timeAt(float64(work.Operations), device.AchievedOperations)}
	traffic := float64(Traffic(work))
	if device.SRAM != nil {
		weights := float64(work.Weights)
		d.fetch = timeAt(weights, device.AchievedBandwidth)
		d.sram = timeAt(float64((traffic-weights)*(1-spilled))+weights, device.SRAM.Bandwidth)
		traffic = (traffic - weights) * spilled
	}
	d.memory = timeAt(traffic, device.AchievedBandwidth)
	if work.Kind == trace.CopyToDevice || work.Kind == trace.CopyToHost {
		d.link = timeAt(float64(work.Bytes), device.HostLink)
	}
	return d
}

// length is the roofline: arithmetic, memory traffic and the host link overlap, and the slowest decides.
func (d demand) length() float64 { return d.fetch + max(d.compute, d.memory+d.sram, d.link) }

// watts is the mean power above idle when the work takes length.
func (d demand) watts(power hw.Power, length units.Nanos) float64 {
	if length == 0 {
		return 0
	}
	share := func(busy, watts float64) float64 { return float64(min(busy/float64(length), 1) * watts) }
	return share(d.compute, power.Compute) + share(d.fetch+d.memory, power.Memory) + share(d.sram, power.SRAM)
}

// Traffic returns the bytes that work reads and writes in device memory.
func Traffic(work *trace.Work) units.Bytes {
	if work.Kind == trace.CopyOnDevice {
		return 2 * work.Bytes
	}
	return work.Bytes
}

// timeAt returns the nanoseconds that an amount takes at a rate per second; an unknown rate is no bound.
func timeAt(amount, rate float64) float64 {
	if rate == 0 {
		return 0
	}
	return amount * float64(units.Second) / rate
}

func toNanos(length float64) units.Nanos {
	return units.Nanos(math.Round(min(length, float64(Horizon))))
}
