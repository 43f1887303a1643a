// Package backend lets a simulated device drive a real one. The simulator counts the bytes, enforces
// the capacity and runs the policy; the backend makes each call for real.
package backend

import (
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Fault is the panic value that ends a run with a message. Policies call the driver through methods
// that return nothing, so no error could pass through them.
type Fault string

func (f Fault) Error() string { return string(f) }

// Memory makes the calls of a policy's driver, after the model has accepted them. Sizes are whole
// pages. An error wraps hw.ErrOutOfMemory and leaves nothing behind; any other failure is a Fault.
type Memory interface {
	Alloc(size units.Bytes) (units.Address, error)
	Free(address units.Address)
	Reserve(size units.Bytes) (units.Address, error)
	Unreserve(address units.Address)
	Map(extent units.Extent, page units.Bytes) error
	Unmap(extent units.Extent)
	Remap(from units.Extent, to units.Address)
}

// Backend is a real device's memory, and follows where blocks lie in it.
type Backend interface {
	Memory
	// Placed has extents only if the block is not contiguous.
	Placed(slot model.Slot, stream model.Stream, whole units.Extent, extents []units.Extent)
	// Vacated comes before the policy takes the block's place back.
	Vacated(model.Slot)
}

// Holder is embedded in sim.Config. It has no exported name, so only this module can give a run a backend.
type Holder struct{ backend Backend }

func (h *Holder) holder() *Holder { return h }

// Set gives a backend to a *sim.Config.
func Set(config interface{ holder() *Holder }, b Backend) { config.holder().backend = b }

// Of returns the backend that was set, or nil.
func Of(h Holder) Backend { return h.backend }

// Framework is a Backend that also makes the requests, on several streams, and keeps those streams apart itself.
type Framework interface {
	Backend
	// Bind comes first. step takes an Alloc with its Size and Stream, for which it returns the slot;
	// a Free, FreeRequest or FreeComplete of a Slot; or an EmptyCache.
	Bind(step func(model.Event) (model.Slot, error))
}

// Replayer is a Backend that also moves blocks and times the policy.
type Replayer interface {
	Backend
	// Attach comes first. progress gives the index of the present event, which is negative in the
	// starting state, and the modelled time that the program has spent apart from stalls.
	Attach(progress func() (event int64, own units.Nanos))
	// Moved is a copy that the host waits for. MoveStarted and MoveEnded enclose one in the background.
	Moved(slot model.Slot, to units.Address)
	MoveStarted(slot model.Slot, to units.Address)
	MoveEnded(model.Slot)
	// Enter and Leave enclose a call of the policy's Alloc or Free. Calls may nest.
	Enter()
	Leave(op model.Op, size units.Bytes)
	// End comes after the last event.
	End()
}

// StagingSize is the buffer through which a block goes when it moves by less than its own length.
const StagingSize = 16 * units.MiB

// Pieces says how a block is moved by a distance, since no copy may overlap itself: in pieces of
// this length, each of which is copied twice if it is staged.
func Pieces(size, distance units.Bytes) (length units.Bytes, staged bool) {
	if distance >= min(size, StagingSize/2) {
		return min(size, distance), false
	}
	return min(size, StagingSize), true
}
