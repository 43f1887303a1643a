package sim

import (
	"errors"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// request serves an Alloc or a Reserve.
func (r *replay) request(e *trace.Event) {
	// Copying a struct that was just written field by field stalls the processor, so here and in
	// place, requests are never copied whole.
	var request policies.Request
	request.Size, request.Alignment, request.Stream, request.Ordinal = e.Size, r.alignment, e.Stream, r.requests
	request.Slot, request.Pool, request.Pinned = e.Slot, e.Pool, e.Pinned
	if e.Alignment != 0 {
		request.Alignment = commonMultiple(r.alignment, units.Bytes(e.Alignment))
	}
	began, calls := r.clock.host, r.driver.Calls
	err := r.place(&request, e.Op == trace.Reserve)
	r.latencies.count++
	if r.clock.host != began {
		r.latencies.addStall(r.clock.host - began)
	}
	if r.log != nil {
		r.logRequest(e, &request, began)
	}
	if r.verifier != nil {
		r.verifier.compare(r, e)
	}
	if err != nil {
		r.refused(&request, err)
		return
	}
	r.served++
	if r.driver.Calls == calls {
		r.hits++
	}
	if e.Op == trace.Alloc {
		r.allocations++
	}
	if r.timeline != nil {
		r.notePeaks()
	}
	if r.event == r.trace.Summary.PeakEvent {
		r.atPeak()
	}
	if e.Failed {
		r.free(e.Slot)
	}
}

// place finds a block its place and records it.
func (r *replay) place(request *policies.Request, reserve bool) error {
	r.requests++
	var placement policies.Placement
	var err error
	if reserve {
		placement, err = r.ask(request, reserve)
	} else {
		placement, err = r.policy.Alloc(policies.Request{
			Size: request.Size, Alignment: request.Alignment, Stream: request.Stream, Ordinal: request.Ordinal,
			Slot: request.Slot, Pool: request.Pool, Pinned: request.Pinned,
		})
	}
	spilled := false
	if err != nil {
		if placement, spilled, err = r.makeRoom(request, reserve, err); err != nil {
			return err
		}
	}
	if r.checker != nil && !spilled {
		r.checker.place(request, &placement)
	}
	state := allocated
	if reserve {
		state = reserved
	}
	b := r.enter(request, &placement, state)
	if !reserve || r.reserver == nil {
		r.beginUse(b)
	}
	if r.tiers != nil {
		b.spilled = spilled
		r.tiers.placed(request.Slot, b)
	}
	return nil
}

func (r *replay) ask(request *policies.Request, reserve bool) (policies.Placement, error) {
	if reserve && r.reserver != nil {
		return r.reserver.Reserve(*request)
	}
	return r.policy.Alloc(*request)
}

// makeRoom does for every policy what any real allocator would before it gave up: it waits for
// the pending frees, except during a graph capture, which forbids that. Then the SRAM may spill.
func (r *replay) makeRoom(request *policies.Request, reserve bool, err error) (placement policies.Placement, spilled bool, _ error) {
	if errors.Is(err, hw.ErrOutOfMemory) && len(r.pending) > 0 && request.Pool == 0 {
		r.completeFrees()
		r.retries++
		placement, err = r.ask(request, reserve)
	}
	if r.tiers != nil && errors.Is(err, hw.ErrOutOfMemory) {
		return r.spill(request, reserve, err)
	}
	return placement, false, err
}

// free ends a block's life: a free that completes, or the release of a reservation.
func (r *replay) free(slot trace.Slot) {
	b := &r.blocks[slot]
	if b.state == vacant {
		return
	}
	if b.state == pending {
		r.forgetPending(slot)
	}
	if r.tiers != nil {
		r.tiers.freed(slot, b)
	}
	r.requested -= b.requested
	state := b.state
	b.state = vacant
	if !b.spilled {
		r.giveBack(slot, state)
	}
	if r.log != nil {
		r.log.freed(slot, r.clock.host)
	}
}

// giveBack returns a block's place to the policy.
func (r *replay) giveBack(slot trace.Slot, state blockState) {
	b := &r.blocks[slot]
	r.endUse(b)
	r.held -= b.held
	b.surveyed = false
	if b.moving {
		r.cancelMove(slot)
	}
	if r.checker != nil {
		r.checker.vacate(slot)
	}
	if state == reserved && r.reserver != nil {
		r.reserver.Release(r.view(slot))
	} else {
		r.policy.Free(r.view(slot))
	}
}

func (r *replay) claim(slot trace.Slot) {
	b := &r.blocks[slot]
	if b.state == vacant {
		return
	}
	b.state = allocated
	r.allocations++
	if r.reserver != nil && !b.spilled {
		r.reserver.Claim(r.view(slot))
		r.beginUse(b)
	}
	if r.timeline != nil {
		r.notePeaks()
	}
}

// completeFrees waits for the streams that pending frees wait on, and completes them, oldest first.
func (r *replay) completeFrees() {
	if len(r.pending) == 0 {
		return
	}
	r.clock.Drain()
	r.clock.Stall(r.hardware.Costs.Sync)
	for len(r.pending) > 0 {
		r.free(r.pending[0])
	}
}

func commonMultiple(a, b units.Bytes) units.Bytes {
	divisor, rest := a, b
	for rest != 0 {
		divisor, rest = rest, divisor%rest
	}
	return a / divisor * b
}
