// Package observe holds what watches an engine: the checker, the timeline with its layout, the
// profiler and the allocation log. Each constructor adds its observer to the engine.
package observe

import (
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/sim/internal/engine"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// AllocationLog keeps a row for every request. Unlike all else in a run, it grows with the trace.
type AllocationLog struct {
	Rows   []result.Allocation
	engine *engine.Engine
	runID  string
	lastID func() string
	rowOf  []int // by slot
}

// NewAllocationLog starts a log. lastID names the block that was asked for last.
func NewAllocationLog(e *engine.Engine, runID string, lastID func() string) *AllocationLog {
	l := &AllocationLog{engine: e, runID: runID, lastID: lastID}
	e.OnRequests, e.OnFrees = append(e.OnRequests, l), append(e.OnFrees, l.freed)
	return l
}

// Answered adds a row.
func (l *AllocationLog) Answered(slot trace.Slot, size units.Bytes, stream trace.Stream, stall units.Nanos) {
	e := l.engine
	row := result.Allocation{RunID: l.runID, ID: l.lastID(), Stream: uint64(stream), RequestedBytes: int64(size)}
	if b := &e.Blocks[slot]; b.Resident() {
		row.Address, row.BlockBytes = new(uint64(b.Address)), new(int64(b.Held))
	}
	if e.Event != engine.BeforeHistory {
		row.Event, row.AllocNs, row.LatencyNs = new(e.Event), int64(e.Now()), int64(stall+e.Hardware.Costs.Call)
	}
	*slots.At(&l.rowOf, slot) = len(l.Rows)
	l.Rows = append(l.Rows, row)
}

// Claimed changes no row.
func (l *AllocationLog) Claimed(trace.Slot) {}

func (l *AllocationLog) freed(slot trace.Slot) {
	l.Rows[l.rowOf[slot]].FreeNs = new(int64(l.engine.Now()))
}
