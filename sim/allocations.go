package sim

import (
	"strconv"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// allocationLog keeps a row for every request. Unlike all else in a run, it grows with the trace.
type allocationLog struct {
	rows  []result.Allocation
	rowOf []int // by slot
}

func (r *replay) logRequest(e *trace.Event, request *policies.Request, began units.Nanos) {
	row := r.log.add(r.runID, r.currentID(), request, &r.blocks[e.Slot])
	row.Event, row.AllocNs, row.LatencyNs = new(r.event), int64(r.clock.host), int64(r.clock.host-began+r.callCost)
}

// currentID names the block that the current event has just asked for.
func (r *replay) currentID() string {
	if r.batch.IDs != nil {
		return blockID(r.batch.IDs[r.at], r.requests-1)
	}
	return blockID("", r.requests-1)
}

func blockID(given string, ordinal int64) string {
	if given != "" {
		return given
	}
	return strconv.FormatInt(ordinal, 10)
}

func (l *allocationLog) add(runID, id string, request *policies.Request, b *block) *result.Allocation {
	row := result.Allocation{RunID: runID, ID: id, Stream: uint64(request.Stream), RequestedBytes: int64(request.Size)}
	if b.state != vacant && !b.spilled {
		row.Address, row.BlockBytes = new(uint64(b.address)), new(int64(b.held))
	}
	*slots.At(&l.rowOf, request.Slot) = len(l.rows)
	l.rows = append(l.rows, row)
	return &l.rows[len(l.rows)-1]
}

func (l *allocationLog) freed(slot trace.Slot, now units.Nanos) {
	l.rows[l.rowOf[slot]].FreeNs = new(int64(now))
}
