package engine

import (
	"math"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Observers watch an engine. They are added before Start, and change no result; all that one may do
// is to end the run with Fail. A kind that nobody has added costs a test for an empty list.
type Observers struct {
	OnMemory   []MemoryObserver
	OnRequests []RequestObserver
	OnWork     []WorkObserver
	OnProgress []ProgressObserver
	// OnFrees are called when the free of a block has completed.
	OnFrees []func(trace.Slot)
	// OnStreams are told when each piece of work that is queued will start and end.
	OnStreams []func(stream trace.Stream, start, end units.Nanos)
	// OnPoolEnds are called when the program lets go of a private pool.
	OnPoolEnds []func(trace.Pool)
	// wake is the next event at which a ProgressObserver wants to be called.
	wake int64
}

// MemoryObserver follows where blocks lie in the policy's memory.
type MemoryObserver interface {
	Placed(policies.Request, policies.Placement)
	// Vacated comes before the policy takes the block's place back, and cancels its background copy.
	Vacated(trace.Slot)
	// Moved is a copy that the host waits for. MoveStarted and MoveEnded enclose one in the background.
	Moved(slot trace.Slot, to units.Address)
	MoveStarted(slot trace.Slot, to units.Address)
	MoveEnded(trace.Slot)
	// Released tells of memory that the driver takes from its addresses.
	Released(units.Extent)
}

// RequestObserver follows what the program asks for, the starting blocks included.
type RequestObserver interface {
	// Answered comes after a request that stalled the host for so long. If it was served, its block is Live.
	Answered(slot trace.Slot, size units.Bytes, stream trace.Stream, stall units.Nanos)
	Claimed(trace.Slot)
}

// WorkObserver follows the work that is queued on the device.
type WorkObserver interface {
	Launched(work *trace.Work, length units.Nanos)
	// PhaseBegan ends the phase before it. A nil phase begins none.
	PhaseBegan(phase *trace.Work)
}

// ProgressObserver samples a run.
type ProgressObserver interface {
	// Stepped comes between events, and returns the Event at which it is next due. It may come sooner.
	Stepped() (due int64)
	// Landmark comes at the start and at the critical moment, which the run's row describes: the
	// peak of requested bytes, replaced by the first failure if there is one.
	Landmark(critical bool)
}

// Landmark tells the observers of a moment that they must not miss.
func (e *Engine) Landmark(critical bool) {
	for _, o := range e.OnProgress {
		o.Landmark(critical)
	}
}

func (e *Engine) stepped() {
	e.wake = math.MaxInt64
	for _, o := range e.OnProgress {
		if !e.Stopped {
			e.wake = min(e.wake, o.Stepped())
		}
	}
}

func (e *Engine) released(extent units.Extent) {
	if e.handovers != nil {
		e.handovers.last.Take(extent, nil) // the driver has waited for every stream
	}
	for _, o := range e.OnMemory {
		o.Released(extent)
	}
}
