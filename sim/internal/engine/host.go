package engine

import (
	"slices"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// host is the engine as a policy sees it; it implements policies.Host.
type host struct{ *Engine }

// mover counts the moves of live blocks, and follows those in the background.
type mover struct {
	moveTotals
	// copies are in the order they end, cancelled ones included.
	copies []*backgroundCopy
	bySlot map[trace.Slot]*backgroundCopy
}

type moveTotals struct {
	moves int64
	bytes units.Bytes
	time  units.Nanos
}

type backgroundCopy struct {
	slot trace.Slot
	to   units.Extent
	end  units.Nanos
	// done is nil once the copy is cancelled.
	done func()
}

// BytesMoved returns the size of all the copies that the policy has asked for.
func (e *Engine) BytesMoved() units.Bytes { return e.mover.bytes }

func (h host) Site() policies.Site { return h.site }

func (h host) Phase() string { return h.phase }

// Frames returns a copy, since all the runs of a trace share its stacks.
func (h host) Frames(site policies.Site) []trace.Frame {
	if site <= 0 || int(site) > len(h.Stacks) {
		return nil
	}
	return slices.Clone(h.Stacks[site-1])
}

// After waits at least a nanosecond, so that a timer which sets itself again lets time pass.
func (h host) After(delay units.Nanos, do func()) {
	h.clock.timers.push(h.clock.host+min(max(delay, 1), Horizon), do)
}

func (h host) CompleteFrees() { h.completeFrees() }

func (h host) Move(slot trace.Slot, to units.Address) {
	b := h.movable(slot)
	for _, o := range h.OnMemory {
		o.Moved(slot, to)
	}
	length, busy := h.priceMove(b.Held)
	h.countMove(b.Held, h.clock.copyStopped(length), busy)
	h.relocate(slot, to)
}

func (h host) StartMove(slot trace.Slot, to units.Address, done func()) {
	b := h.movable(slot)
	if done == nil {
		Fail("StartMove of slot %d has no done", slot)
	}
	for _, o := range h.OnMemory {
		o.MoveStarted(slot, to)
	}
	length, busy := h.priceMove(b.Held)
	if h.Hardware.SRAM == nil {
		h.clock.Stall(h.Hardware.Costs.Copy.At(0)) // starting a copy and learning of its end cost the host what they always do
	}
	during := h.clock.startCopy(length)
	h.countMove(b.Held, during, busy)
	c := &backgroundCopy{slot: slot, to: units.Extent{Address: to, Size: b.Held}, end: during.end, done: done}
	b.moving, h.mover.bySlot[slot] = true, c
	h.mover.copies = append(h.mover.copies, c)
	h.clock.timers.push(c.end, func() { h.endCopiesBy(c.end) })
}

func (h host) FinishMoves() {
	for len(h.mover.copies) > 0 {
		c := h.mover.copies[0]
		if c.done != nil {
			h.clock.stallUntil(c.end)
		}
		h.endCopiesBy(c.end)
	}
}

// endCopiesBy completes the background copies that end by a time.
func (e *Engine) endCopiesBy(end units.Nanos) {
	for m := &e.mover; len(m.copies) > 0 && m.copies[0].end <= end; {
		c := m.copies[0]
		m.copies = m.copies[1:]
		if c.done == nil {
			continue
		}
		delete(m.bySlot, c.slot)
		for _, o := range e.OnMemory {
			o.MoveEnded(c.slot)
		}
		e.Blocks[c.slot].moving = false
		e.relocate(c.slot, c.to.Address)
		c.done()
	}
}

func (e *Engine) cancelMove(slot trace.Slot) {
	e.mover.bySlot[slot].done = nil
	delete(e.mover.bySlot, slot)
	e.Blocks[slot].moving = false
}

// movable returns a block that the policy may move. These rules hold without the checker too,
// since the run's row would otherwise be untrue.
func (e *Engine) movable(slot trace.Slot) *Block {
	if !e.Policy.Traits().MovesData {
		Fail("the policy moves a block, but its traits do not say MovesData")
	}
	if int(slot) >= len(e.Blocks) && len(e.pools) > 0 {
		Fail("the policy moves slot %d, but the blocks of a private pool are pinned", slot)
	}
	if slot < 0 || int(slot) >= len(e.Blocks) || !e.Blocks[slot].Resident() {
		Fail("the policy moves slot %d, which is not live", slot)
	}
	b := &e.Blocks[slot]
	switch {
	case b.pinned:
		Fail("the policy moves the block at %v, which is pinned", b.Address)
	case b.paged:
		Fail("the policy moves the block at %v, which is not contiguous", b.Address)
	case b.moving:
		Fail("the policy moves the block at %v, which is already being copied", b.Address)
	}
	return b
}

// priceMove prices a copy within the policy's memory: by the measured curve where the device has
// one, else by the roofline.
func (e *Engine) priceMove(size units.Bytes) (units.Nanos, demand) {
	busy := demandOf(e.Hardware, &trace.Work{Kind: trace.CopyOnDevice, Bytes: size}, 0)
	if curve := e.Hardware.Costs.Copy; len(curve) > 0 && e.Hardware.SRAM == nil {
		return curve.At(size), busy
	}
	return toNanos(busy.length()), busy
}

func (e *Engine) countMove(size units.Bytes, during span, busy demand) {
	e.mover.moves++
	addTo(&e.mover.bytes, size, "bytes_moved")
	e.mover.time += during.end - during.start
	e.meterCopy(during, busy)
}

func (e *Engine) meterCopy(during span, busy demand) {
	if e.Metered {
		e.meter.add(during, busy.watts(e.Hardware.Power, during.end-during.start), 0)
		e.meter.settle(e.clock.host)
	}
}
