package engine

import (
	"slices"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/units"
)

// meter feeds a Monitor from work that is queued ahead of the host and may overlap.
//
// Nothing is ever queued to start before the host's time, so all that lies before it is final.
type meter struct {
	monitor Monitor
	power   hw.Power
	edges   queue[edge]
	// active, watts and rate describe the work in progress; rate is in operations per nanosecond.
	active int
	watts  float64
	rate   float64
	// progress counts operations with those of unfinished work in proportion.
	progress float64
}

// edge is the start of a piece of work or, with everything negated, its end.
type edge struct {
	step        int
	watts, rate float64
	operations  int64
}

// add queues work that draws watts above idle power.
func (m *meter) add(during span, watts float64, operations int64) {
	if during.end == during.start {
		m.monitor.RecordOperations(operations)
		return
	}
	rate := float64(operations) / float64(during.end-during.start)
	m.edges.push(during.start, edge{step: 1, watts: watts, rate: rate})
	m.edges.push(during.end, edge{step: -1, watts: -watts, rate: -rate, operations: operations})
}

// settle brings the monitor up to a time.
func (m *meter) settle(until units.Nanos) {
	for m.edges.next() <= until {
		m.hold(m.edges.next())
		e := m.edges.pop()
		m.monitor.RecordOperations(e.operations)
		m.active, m.watts, m.rate = m.active+e.step, m.watts+e.watts, m.rate+e.rate
		if m.active == 0 { // rounding errors end here
			m.watts, m.rate, m.progress = 0, 0, m.monitor.allOperations()
		}
	}
	m.hold(until)
}

// hold keeps the present level until a time. A level that lasts no time is no peak.
func (m *meter) hold(until units.Nanos) {
	length := until - m.monitor.elapsed
	if length <= 0 {
		return
	}
	watts := m.power.Idle + m.watts
	if m.power.Limit > 0 {
		watts = min(watts, m.power.Limit)
	}
	m.monitor.RecordPower(watts)
	m.monitor.Advance(length)
	m.progress += float64(m.rate * float64(length))
}

// WorkDone returns the operations and energy up to now. It settles a copy of the meter, since settling
// at other times rounds differently, and sampling must not change the run's row.
func (e *Engine) WorkDone() (operations, joules float64) {
	ahead := e.meter
	ahead.edges.heap = slices.Clone(ahead.edges.heap)
	ahead.settle(e.clock.host)
	return ahead.progress, ahead.monitor.joules
}
