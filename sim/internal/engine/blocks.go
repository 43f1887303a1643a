package engine

import (
	"iter"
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

// Block is the simulator's own record of a live block. It fills half a cache line; what few blocks
// have lies in tables of its own.
type Block struct {
	Address   units.Address
	Held      units.Bytes
	Requested units.Bytes
	state     blockState
	pinned    bool
	// inUse says that Held counts in bytes_in_use.
	inUse bool
	// paged blocks have extents, spilled ones lie outside the policy's memory and hold nothing
	// there, and moving ones are being copied in the background.
	paged, spilled, moving bool
	// listed says that the memory map has the block where it is now.
	listed bool
	// offDefault says that the block has a stream other than the default.
	offDefault bool
}

// Live reports whether the slot has a block.
func (b *Block) Live() bool { return b.state != vacant }

// Resident reports whether the slot has a block in the policy's memory.
func (b *Block) Resident() bool { return b.state != vacant && !b.spilled }

// blockTable holds the live blocks by slot, and the byte counts that follow from them.
type blockTable struct {
	Blocks  []Block
	extents [][]units.Extent
	streams []trace.Stream
	pending []trace.Slot

	// Requested and Held fall when a free completes, InUse when it is requested.
	Requested, Held, InUse   units.Bytes
	peakRequested, peakInUse units.Bytes
	largest                  units.Bytes
}

// Grow makes room for the slots below count. A feeder uses no others, and makes room for all of
// them before its first request for a private pool.
func (t *blockTable) Grow(count int) {
	t.Blocks = append(t.Blocks, make([]Block, max(count-len(t.Blocks), 0))...)
}

func (t *blockTable) view(slot trace.Slot) policies.Block {
	b := &t.Blocks[slot]
	return policies.Block{Address: b.Address, Size: b.Held, Stream: t.streamOf(slot), Slot: slot}
}

func (t *blockTable) streamOf(slot trace.Slot) trace.Stream {
	if t.Blocks[slot].offDefault {
		return t.streams[slot]
	}
	return 0
}

// extentsOf yields the memory that a block holds.
func (t *blockTable) extentsOf(slot trace.Slot) iter.Seq[units.Extent] {
	b := &t.Blocks[slot]
	if b.paged {
		return slices.Values(t.extents[slot])
	}
	return func(yield func(units.Extent) bool) { yield(units.Extent{Address: b.Address, Size: b.Held}) }
}

// record is enter for any block. A spilled one has a zero placement.
func (t *blockTable) record(request *policies.Request, placement *policies.Placement, state blockState) *Block {
	b := t.enter(request.Slot, request.Size, request.Pinned, units.Extent{Address: placement.Address, Size: placement.Size}, state)
	t.setStream(request.Slot, request.Stream)
	if placement.Extents != nil {
		b.paged = true
		*slots.At(&t.extents, request.Slot) = placement.Extents
	}
	return b
}

// enter records a contiguous block on the default stream.
func (t *blockTable) enter(slot trace.Slot, size units.Bytes, pinned bool, held units.Extent, state blockState) *Block {
	b := &t.Blocks[slot]
	*b = Block{} // A literal with the values would be built aside and copied, which stalls the processor.
	b.Address, b.Held, b.Requested, b.state, b.pinned = held.Address, held.Size, size, state, pinned
	t.Held += held.Size
	t.Requested += size
	t.peakRequested = max(t.peakRequested, t.Requested)
	return b
}

func (t *blockTable) setStream(slot trace.Slot, stream trace.Stream) {
	if stream != 0 {
		t.Blocks[slot].offDefault = true
		*slots.At(&t.streams, slot) = stream
	}
}

func (t *blockTable) beginUse(b *Block) {
	b.inUse = true
	t.InUse += b.Held
	t.peakInUse = max(t.peakInUse, t.InUse)
	t.largest = max(t.largest, b.Held)
}

func (t *blockTable) endUse(b *Block) {
	if b.inUse {
		b.inUse = false
		t.InUse -= b.Held
	}
}

func (t *blockTable) requestFree(slot trace.Slot) {
	if b := &t.Blocks[slot]; b.state == allocated {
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
