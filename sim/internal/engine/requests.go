package engine

import (
	"errors"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Request serves an Alloc or a Reserve event. A refusal is recorded in the outcome, and returned.
func (e *Engine) Request(event *trace.Event) error {
	e.clock.host += e.Hardware.Costs.Call
	e.site = policies.Site(event.Stack)
	began, calls := e.clock.host, e.Driver.Calls
	if !e.bare || event.Op != trace.Alloc || event.Pool != 0 || event.Alignment != 0 {
		request := e.requestOf(event, e.Requests)
		return e.answer(event, began, calls, e.place(&request, event.Op == trace.Reserve))
	}
	e.Requests++
	placement, err := e.policy.Alloc(policies.Request{
		Size: event.Size, Alignment: e.Hardware.Alignment, Stream: event.Stream, Ordinal: e.Requests - 1, Slot: event.Slot, Pinned: event.Pinned,
	})
	if err != nil || placement.Extents != nil || e.clock.host != began || e.Driver.Calls != calls {
		request := e.requestOf(event, e.Requests-1)
		return e.answer(event, began, calls, e.settle(&request, false, placement, err))
	}
	// This is all that settle and answer would do for the usual request, which a cache serves at once.
	e.beginUse(e.enter(event.Slot, event.Size, event.Pinned, units.Extent{Address: placement.Address, Size: placement.Size}, allocated))
	e.setStream(event.Slot, event.Stream)
	e.latencies.count++
	for _, o := range e.OnRequests {
		o.Answered(event.Slot, event.Size, event.Stream, 0)
	}
	e.Served, e.Hits, e.allocations = e.Served+1, e.Hits+1, e.allocations+1
	return nil
}

func (e *Engine) requestOf(event *trace.Event, ordinal int64) policies.Request {
	alignment := e.Hardware.Alignment
	if event.Alignment != 0 {
		alignment = commonMultiple(alignment, units.Bytes(event.Alignment))
	}
	return policies.Request{
		Size: event.Size, Alignment: alignment, Stream: event.Stream, Ordinal: ordinal, Slot: event.Slot, Pool: event.Pool, Pinned: event.Pinned,
	}
}

// answer counts a request that began at a time, and after so many driver calls.
func (e *Engine) answer(event *trace.Event, began units.Nanos, calls int64, err error) error {
	e.latencies.count++
	if e.clock.host != began {
		e.latencies.addStall(e.clock.host - began)
	}
	for _, o := range e.OnRequests {
		o.Answered(event.Slot, event.Size, event.Stream, e.clock.host-began)
	}
	if err != nil {
		e.refused(event.Size, err)
		return err
	}
	e.Served++
	if e.Driver.Calls == calls {
		e.Hits++
	}
	if event.Op == trace.Alloc {
		e.allocations++
	}
	return nil
}

// Preload enters the next of the blocks that were live before the history, in the next slot. The
// policy is asked to place it, unless it has been restored with the block at its recorded address.
func (e *Engine) Preload(b *trace.Block, restored bool) {
	request := policies.Request{
		Size: b.Size, Alignment: e.Hardware.Alignment, Stream: b.Stream, Ordinal: e.Requests, Slot: trace.Slot(e.Requests), Pool: b.Pool,
	}
	e.site = policies.Site(b.Stack)
	var err error
	if restored {
		e.Requests++
		placement := policies.Placement{Address: b.Address, Size: b.Held}
		e.placed(&request, &placement)
		e.beginUse(e.record(&request, &placement, allocated))
	} else {
		err = e.place(&request, false)
	}
	for _, o := range e.OnRequests {
		o.Answered(request.Slot, request.Size, request.Stream, 0)
	}
	if err != nil {
		e.refused(b.Size, err)
	} else if b.Pending {
		e.beginFree(request.Slot)
	}
}

func (e *Engine) placed(request *policies.Request, placement *policies.Placement) {
	for _, o := range e.OnMemory {
		o.Placed(*request, *placement)
	}
}

// place finds a block its place and records it.
func (e *Engine) place(request *policies.Request, reserve bool) error {
	e.Requests++
	request.Pinned = request.Pinned || request.Pool != 0
	placement, err := e.ask(request, reserve)
	return e.settle(request, reserve, placement, err)
}

// settle records the policy's first answer to a request or, if that is a refusal, tries to make room.
func (e *Engine) settle(request *policies.Request, reserve bool, placement policies.Placement, err error) error {
	spilled := false
	if err != nil {
		if placement, spilled, err = e.makeRoom(request, reserve, err); err != nil {
			return err
		}
	}
	if !spilled {
		e.placed(request, &placement)
	}
	state := allocated
	if reserve {
		state = reserved
	}
	b := e.record(request, &placement, state)
	if !reserve || e.reserver == nil || request.Pool != 0 {
		e.beginUse(b)
	}
	if e.handovers != nil && !spilled {
		e.awaitOtherStreams(request.Slot)
	}
	if e.tiers != nil {
		b.spilled = spilled
		e.tiers.placed(request.Slot, b)
	}
	return nil
}

func (e *Engine) ask(request *policies.Request, reserve bool) (policies.Placement, error) {
	if request.Pool != 0 {
		return e.askForPool(request)
	}
	if reserve && e.reserver != nil {
		return e.reserver.Reserve(*request)
	}
	return e.policy.Alloc(*request)
}

// makeRoom does for every policy what any real allocator would before it gave up: it waits for
// the pending frees, except during a graph capture, which forbids that, and takes back what is idle
// in pools that were let go. Then the SRAM may spill.
func (e *Engine) makeRoom(request *policies.Request, reserve bool, err error) (placement policies.Placement, spilled bool, _ error) {
	if errors.Is(err, hw.ErrOutOfMemory) && len(e.pending) > 0 && request.Pool == 0 {
		e.completeFrees()
		e.retries++
		placement, err = e.ask(request, reserve)
	}
	if errors.Is(err, hw.ErrOutOfMemory) && e.repayAll() {
		e.retries++
		placement, err = e.ask(request, reserve)
	}
	if e.tiers != nil && errors.Is(err, hw.ErrOutOfMemory) {
		return e.spill(request, reserve, err)
	}
	return placement, false, err
}

// Free is a call that frees a block, or releases a reservation, at once.
func (e *Engine) Free(slot trace.Slot) {
	e.clock.host += e.Hardware.Costs.Call
	e.CompleteFree(slot)
}

// RequestFree is a call that frees a block which queued work still uses. It stays pending until CompleteFree.
func (e *Engine) RequestFree(slot trace.Slot) {
	e.clock.host += e.Hardware.Costs.Call
	e.beginFree(slot)
}

// beginFree makes a free pending, and tells a policy that will get the block back when it completes.
func (e *Engine) beginFree(slot trace.Slot) {
	e.requestFree(slot)
	watcher, ok := e.allocator.(policies.FreeWatcher)
	if !ok || !e.Blocks[slot].Resident() {
		return
	}
	block := e.view(slot)
	if member := e.memberAt(slot); member != nil {
		block.Slot = member.policySlot
	}
	if block.Slot != noSlot {
		watcher.FreeRequested(block)
	}
}

// CompleteFree ends a block's life, with no call from the program to charge.
func (e *Engine) CompleteFree(slot trace.Slot) {
	b := &e.Blocks[slot]
	if e.bare && b.state == allocated && b.inUse && !b.pinned && !b.moving {
		// This is all that the steps below would do for the usual block.
		b.state, b.inUse, b.listed = vacant, false, false
		e.Requested, e.Held, e.InUse = e.Requested-b.Requested, e.Held-b.Held, e.InUse-b.Held
		e.policy.Free(e.view(slot))
	} else if b.state != vacant {
		e.vacate(slot)
	} else {
		return
	}
	for _, freed := range e.OnFrees {
		freed(slot)
	}
}

func (e *Engine) vacate(slot trace.Slot) {
	b := &e.Blocks[slot]
	if b.state == pending {
		e.forgetPending(slot)
	}
	if e.tiers != nil {
		e.tiers.freed(slot, b)
	}
	e.Requested -= b.Requested
	state := b.state
	b.state = vacant
	if !b.spilled {
		e.giveBack(slot, state)
	}
}

// giveBack returns a block's place to the policy.
func (e *Engine) giveBack(slot trace.Slot, state blockState) {
	b := &e.Blocks[slot]
	e.endUse(b)
	e.Held -= b.Held
	b.listed = false
	if b.moving {
		e.cancelMove(slot)
	}
	for _, o := range e.OnMemory {
		o.Vacated(slot)
	}
	if e.handovers != nil {
		e.leaveToStream(slot)
	}
	switch {
	case e.memberAt(slot) != nil:
		e.giveBackToPool(slot)
	case state == reserved && e.reserver != nil:
		e.reserver.Release(e.view(slot))
	default:
		e.policy.Free(e.view(slot))
	}
}

// Claim turns a reservation into an allocation.
func (e *Engine) Claim(slot trace.Slot) {
	b := &e.Blocks[slot]
	if b.state == vacant {
		return
	}
	b.state = allocated
	e.allocations++
	if e.reserver != nil && !b.spilled && e.memberAt(slot) == nil {
		e.reserver.Claim(e.view(slot))
		e.beginUse(b)
	}
	for _, o := range e.OnRequests {
		o.Claimed(slot)
	}
}

// EmptyCache asks the policy to return its idle memory. A pool other than 0 is one that the program has let go of.
func (e *Engine) EmptyCache(pool trace.Pool) {
	trimmer, trims := e.allocator.(policies.Trimmer)
	if trims {
		e.completeFrees()
	}
	if pool != 0 {
		e.letGo(pool)
	}
	e.repayAll()
	if trims {
		trimmer.Trim(pool)
	}
}

// completeFrees waits for the streams that pending frees wait on, and completes them, oldest first.
func (e *Engine) completeFrees() {
	if len(e.pending) == 0 {
		return
	}
	e.clock.Drain()
	e.clock.Stall(e.Hardware.Costs.Sync)
	for len(e.pending) > 0 {
		e.CompleteFree(e.pending[0])
	}
}

func commonMultiple(a, b units.Bytes) units.Bytes {
	divisor, remainder := a, b
	for remainder != 0 {
		divisor, remainder = remainder, divisor%remainder
	}
	return a / divisor * b
}
