package sim

import (
	"slices"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

type blockState uint8

// A slot is also vacant while the trace thinks it live: after its request failed, or after its
// pending free was completed early. Events for it are then skipped.
const (
	vacant blockState = iota
	allocated
	pending
	reserved
)

// block is the simulator's own record of a live block. It fills half a cache line; what few blocks
// have lies in tables of its own.
type block struct {
	address   units.Address
	held      units.Bytes
	requested units.Bytes
	state     blockState
	pinned    bool
	// inUse says that held counts in bytes_in_use.
	inUse bool
	// paged blocks have extents, spilled ones lie outside the policy's memory and hold nothing
	// there, and moving ones are being copied in the background.
	paged, spilled, moving bool
	// surveyed says that the last survey saw the block where it is now.
	surveyed bool
	// offDefault says that the block has a stream other than the default.
	offDefault bool
}

// blockTable holds the live blocks by slot, and the byte counts that follow from them.
type blockTable struct {
	blocks  []block
	extents [][]units.Extent
	streams []trace.Stream
	pending []trace.Slot

	// requested and held fall when a free completes, inUse when it is requested.
	requested, held, inUse   units.Bytes
	peakRequested, peakInUse units.Bytes
	largest                  units.Bytes
}

func (t *blockTable) view(slot trace.Slot) policies.Block {
	b := &t.blocks[slot]
	var stream trace.Stream
	if b.offDefault {
		stream = t.streams[slot]
	}
	return policies.Block{Address: b.address, Size: b.held, Stream: stream, Slot: slot}
}

// enter records a block. A spilled one has a zero placement.
func (t *blockTable) enter(request *policies.Request, placement *policies.Placement, state blockState) *block {
	b := &t.blocks[request.Slot]
	*b = block{}
	b.address, b.held, b.requested, b.state, b.pinned = placement.Address, placement.Size, request.Size, state, request.Pinned
	if request.Stream != 0 {
		b.offDefault = true
		*slots.At(&t.streams, request.Slot) = request.Stream
	}
	if placement.Extents != nil {
		b.paged = true
		*slots.At(&t.extents, request.Slot) = placement.Extents
	}
	t.held += b.held
	t.requested += b.requested
	t.peakRequested = max(t.peakRequested, t.requested)
	return b
}

func (t *blockTable) beginUse(b *block) {
	b.inUse = true
	t.inUse += b.held
	t.peakInUse = max(t.peakInUse, t.inUse)
	t.largest = max(t.largest, b.held)
}

func (t *blockTable) endUse(b *block) {
	if b.inUse {
		b.inUse = false
		t.inUse -= b.held
	}
}

func (t *blockTable) requestFree(slot trace.Slot) {
	if b := &t.blocks[slot]; b.state == allocated {
		b.state = pending
		t.endUse(b)
		t.pending = append(t.pending, slot)
	}
}

// forgetPending searches from the oldest, which usually completes first.
func (t *blockTable) forgetPending(slot trace.Slot) {
	if i := slices.Index(t.pending, slot); i == 0 {
		t.pending = t.pending[1:]
	} else {
		t.pending = slices.Delete(t.pending, i, i+1)
	}
}
