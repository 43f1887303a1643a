package engine

import (
	"math"

	"github.com/allocsim/allocsim/units"
)

// Monitor adds up operations and energy over virtual time. Every run with compute events keeps
// one. The zero value is ready, at time 0 and drawing no power.
type Monitor struct {
	elapsed    units.Nanos
	operations int64
	// excess is the operations beyond the largest int64.
	excess    float64
	watts     float64
	peakWatts float64
	joules    float64
}

// Reading is what a Monitor has seen since it was last reset. The rates are 0 until time has passed.
type Reading struct {
	Elapsed         units.Nanos
	TotalOperations int64
	ThroughputGOPS  float64
	AvgPowerWatts   float64
	PeakPowerWatts  float64
	EnergyJoules    float64
}

// RecordOperations counts operations as done. A Reading's TotalOperations stops at the largest int64,
// which thus means "at least"; its throughput counts them all.
func (m *Monitor) RecordOperations(count int64) {
	fits := min(count, math.MaxInt64-max(m.operations, 0))
	m.operations += fits
	m.excess += float64(count - fits)
}

func (m *Monitor) allOperations() float64 { return float64(m.operations) + m.excess }

// RecordPower sets the power that is drawn from now on.
func (m *Monitor) RecordPower(watts float64) {
	m.watts = watts
	m.peakWatts = max(m.peakWatts, watts)
}

// Advance lets time pass at the present power.
func (m *Monitor) Advance(length units.Nanos) {
	m.elapsed += length
	// The conversion keeps the compiler from fusing the sum, which rounds differently on Arm.
	m.joules += float64(m.watts * length.Seconds())
}

// Snapshot returns the figures so far.
func (m *Monitor) Snapshot() Reading {
	reading := Reading{Elapsed: m.elapsed, TotalOperations: m.operations, PeakPowerWatts: m.peakWatts, EnergyJoules: m.joules}
	if m.elapsed > 0 {
		reading.ThroughputGOPS = m.allOperations() / float64(m.elapsed)
		reading.AvgPowerWatts = m.joules / m.elapsed.Seconds()
	}
	return reading
}

// Reset returns the monitor to its zero value, clock included.
func (m *Monitor) Reset() { *m = Monitor{} }
