package engine

import (
	"math"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// demand is how long a piece of work keeps each part of a device busy, in nanoseconds.
type demand struct {
	compute, memory, sram, link float64
}

// demandOf applies a device's achieved rates to work, of whose traffic spilled is the share that
// goes to main memory on a device with SRAM.
func demandOf(device *hw.Profile, work *trace.Work, spilled float64) demand {
	d := demand{compute: timeAt(float64(work.Operations), device.AchievedOperations)}
	traffic := float64(Traffic(work))
	if device.SRAM != nil {
		d.sram = timeAt(traffic*(1-spilled), device.SRAM.Bandwidth)
		traffic *= spilled
	}
	d.memory = timeAt(traffic, device.AchievedBandwidth)
	if work.Kind == trace.CopyToDevice || work.Kind == trace.CopyToHost {
		d.link = timeAt(float64(work.Bytes), device.HostLink)
	}
	return d
}

// length is the roofline: arithmetic, memory traffic and the host link overlap, and the slowest decides.
func (d demand) length() float64 { return max(d.compute, d.memory+d.sram, d.link) }

// watts is the mean power above idle when the work takes length.
func (d demand) watts(power hw.Power, length units.Nanos) float64 {
	if length == 0 {
		return 0
	}
	share := func(busy, watts float64) float64 { return float64(min(busy/float64(length), 1) * watts) }
	return share(d.compute, power.Compute) + share(d.memory, power.Memory) + share(d.sram, power.SRAM)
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
