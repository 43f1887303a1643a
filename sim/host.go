package sim

import (
	"slices"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// host is the replay as a policy sees it; it implements policies.Host.
type host struct{ *replay }

// mover counts the moves of live blocks, and follows those in the background.
type mover struct {
	moves int64
	bytes units.Bytes
	time  units.Nanos
	// flights are the background copies in the order they end, cancelled ones included.
	flights []*flight
	bySlot  map[trace.Slot]*flight
}

type flight struct {
	slot trace.Slot
	to   units.Extent
	end  units.Nanos
	// done is nil once the copy is cancelled.
	done func()
}

func (h host) Now() units.Nanos { return h.clock.host }

// After waits at least a nanosecond, so that a timer which sets itself again lets time pass.
func (h host) After(delay units.Nanos, do func()) {
	h.clock.timers.push(h.clock.host+min(max(delay, 1), horizon), do)
}

func (h host) CompleteFrees() { h.completeFrees() }

func (h host) Move(slot trace.Slot, to units.Address) {
	b := h.movable(slot)
	if h.checker != nil {
		h.checker.move(slot, to)
	}
	length, busy := h.priceMove(b.held)
	h.countMove(b.held, h.clock.copyStopped(length), busy)
	b.address, b.surveyed = to, false
}

func (h host) StartMove(slot trace.Slot, to units.Address, done func()) {
	b := h.movable(slot)
	if done == nil {
		fail("StartMove of slot %d has no done", slot)
	}
	if h.checker != nil {
		h.checker.startMove(slot, to)
	}
	length, busy := h.priceMove(b.held)
	during := h.clock.startCopy(length)
	h.countMove(b.held, during, busy)
	f := &flight{slot: slot, to: units.Extent{Address: to, Size: b.held}, end: during.end, done: done}
	if h.mover.bySlot == nil {
		h.mover.bySlot = map[trace.Slot]*flight{}
	}
	b.moving, h.mover.bySlot[slot] = true, f
	h.mover.flights = append(h.mover.flights, f)
	h.clock.timers.push(f.end, func() { h.landUntil(f.end) })
}

func (h host) FinishMoves() {
	for len(h.mover.flights) > 0 {
		f := h.mover.flights[0]
		if f.done != nil {
			h.clock.stallUntil(f.end)
		}
		h.landUntil(f.end)
	}
}

// landUntil completes the background copies that end by a time.
func (r *replay) landUntil(end units.Nanos) {
	for m := &r.mover; len(m.flights) > 0 && m.flights[0].end <= end; {
		f := m.flights[0]
		m.flights = m.flights[1:]
		if f.done == nil {
			continue
		}
		delete(m.bySlot, f.slot)
		if r.checker != nil {
			r.checker.endMove(f.slot)
		}
		b := &r.blocks[f.slot]
		b.address, b.moving, b.surveyed = f.to.Address, false, false
		f.done()
	}
}

func (r *replay) cancelMove(slot trace.Slot) {
	r.mover.bySlot[slot].done = nil
	delete(r.mover.bySlot, slot)
	r.blocks[slot].moving = false
}

// destinations returns the places that background copies are writing to.
func (m *mover) destinations() []*flight {
	return slices.DeleteFunc(slices.Clone(m.flights), func(f *flight) bool { return f.done == nil })
}

// movable returns a block that the policy may move. These rules hold without the checker too,
// since the run's row would otherwise be untrue.
func (r *replay) movable(slot trace.Slot) *block {
	if !r.Policy.Traits().MovesData {
		fail("the policy moves a block, but its traits do not say MovesData")
	}
	if slot < 0 || int(slot) >= len(r.blocks) || r.blocks[slot].state == vacant || r.blocks[slot].spilled {
		fail("the policy moves slot %d, which is not live", slot)
	}
	b := &r.blocks[slot]
	switch {
	case b.pinned:
		fail("the policy moves the block at %v, which is pinned", b.address)
	case b.paged:
		fail("the policy moves the block at %v, which is not contiguous", b.address)
	case b.moving:
		fail("the policy moves the block at %v, which is already being copied", b.address)
	}
	return b
}

// priceMove prices a copy within the policy's memory: by the measured curve where the device has
// one, else by the roofline.
func (r *replay) priceMove(size units.Bytes) (units.Nanos, demand) {
	busy := demandOf(r.hardware, &trace.Work{Kind: trace.CopyOnDevice, Bytes: size}, 0)
	if curve := r.hardware.Costs.Copy; len(curve) > 0 && r.hardware.SRAM == nil {
		return curve.At(size), busy
	}
	return toNanos(busy.length()), busy
}

func (r *replay) countMove(size units.Bytes, during span, busy demand) {
	r.mover.moves++
	r.mover.bytes += size
	r.mover.time += during.end - during.start
	r.meterCopy(during, busy)
}

func (r *replay) meterCopy(during span, busy demand) {
	if r.trace.Summary.Computes > 0 {
		r.meter.add(during, busy.watts(r.hardware.Power, during.end-during.start), 0)
		r.meter.settle(r.clock.host)
	}
}
