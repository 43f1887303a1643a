package engine

import (
	"github.com/allocsim/allocsim/internal/backend"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// attachBackend tells a real device where blocks lie. It is the last observer, so that the checker
// stops a bad placement before the device acts on it.
func (e *Engine) attachBackend() {
	m := mirror{Backend: e.Backend}
	if m.replayer, _ = e.Backend.(backend.Replayer); m.replayer != nil {
		m.replayer.Attach(func() (int64, units.Nanos) { return e.Event, e.clock.host - e.clock.stall })
	}
	e.OnMemory = append(e.OnMemory, m)
}

// mirror is a backend as a MemoryObserver. Only one that is a Replayer may have a policy that moves blocks.
type mirror struct {
	backend.Backend
	replayer backend.Replayer
}

func (m mirror) Placed(request policies.Request, placement policies.Placement) {
	m.Backend.Placed(request.Slot, request.Stream, units.Extent{Address: placement.Address, Size: placement.Size}, placement.Extents)
}

func (m mirror) Moved(slot trace.Slot, to units.Address)       { m.replayer.Moved(slot, to) }
func (m mirror) MoveStarted(slot trace.Slot, to units.Address) { m.replayer.MoveStarted(slot, to) }
func (m mirror) MoveEnded(slot trace.Slot)                     { m.replayer.MoveEnded(slot) }
func (m mirror) Released(units.Extent)                         {}

// timedPolicy lets a backend time each call.
type timedPolicy struct {
	policies.Policy
	replayer backend.Replayer
}

func (t timedPolicy) Alloc(request policies.Request) (policies.Placement, error) {
	t.replayer.Enter()
	defer t.replayer.Leave(trace.Alloc, request.Size)
	return t.Policy.Alloc(request)
}

func (t timedPolicy) Free(block policies.Block) {
	t.replayer.Enter()
	defer t.replayer.Leave(trace.Free, block.Size)
	t.Policy.Free(block)
}
