// Package api is the interface between an allocator policy and whatever runs it: the calls that a
// policy answers, and the Env that it works with. Package policies, which registers policies and
// starts them by name, has aliases for the types that a policy needs.
package api

import (
	"errors"

	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Policy is an allocator. One value serves one run, on one goroutine. It may also implement
// Trimmer, Reserver, Restorer, Toucher, FreeWatcher, SyncWatcher and Reporter.
type Policy interface {
	// Alloc places a request, or returns an error that wraps hw.ErrOutOfMemory or ErrRejected.
	// Any other error ends the run as a fault. After a refusal the policy must still be usable.
	Alloc(Request) (Placement, error)
	// Free takes back a block whose free has completed.
	Free(Block)
}

// ErrRejected marks a request that a policy refuses however much memory there is.
var ErrRejected = errors.New("request rejected")

// Request asks for a block.
type Request struct {
	// Size is above 0.
	Size units.Bytes
	// Alignment is what the address must be a multiple of. It is a multiple of Env.Alignment, and
	// nearly always equal to it.
	Alignment units.Bytes
	Stream    model.Stream
	// Ordinal counts requests from 0: the starting blocks, then each Alloc and Reserve event.
	Ordinal int64
	// Slot names the block until it is freed. Slots are small, so they can index a table.
	Slot model.Slot
	// Pool is the private pool that the block is for, or 0. Such a block is pinned; see Placement.Pool.
	Pool model.Pool
	// Pinned blocks must never move.
	Pinned bool
}

// Site stands for one call stack throughout a trace, and is 0 where the trace tells none. Sites are
// small, so they can index a table. Host.Site gives a request's, since a longer Request would
// slow every policy.
type Site int32

// Placement says where a block lies.
type Placement struct {
	Address units.Address
	// Size is all that is held for the block, rounding and unsplit slack included.
	Size units.Bytes
	// Extents is nil for a contiguous block. Otherwise it lists the pieces, whose sizes add up to
	// Size and of which the first is at Address; it must stay unchanged until the block is freed.
	Extents []units.Extent
	// Pool is left 0 by most policies, and the simulator then keeps private pools apart for them. A
	// policy that repeats Request.Pool here undertakes that the block's memory will serve only that
	// pool until Trim names it.
	Pool model.Pool
}

// Block is a live block, where it now lies.
type Block struct {
	Address units.Address
	// Size is the Size of its Placement.
	Size   units.Bytes
	Stream model.Stream
	Slot   model.Slot
}

// Trimmer is a policy that can return idle memory to the driver.
type Trimmer interface {
	// Trim serves an empty_cache, after every pending free has completed. A pool other than 0 is
	// a private pool that the program has let go of.
	Trim(pool model.Pool)
}

// Reserver is a policy that tells reservations from allocations. For any other policy a
// reservation is an allocation made early, and its release a free.
type Reserver interface {
	Reserve(Request) (Placement, error)
	// Claim turns a reservation into an allocation, in place.
	Claim(Block)
	Release(Block)
}

// Restorer is a policy that can resume from the exact layout that its real counterpart recorded.
type Restorer interface {
	// Restore is called once, before any request. The driver already holds start.Segments: as
	// regions, or as mapped runs of ranges that begin at their Range. Block i becomes live in
	// Slot i, at its Address and with its Held bytes.
	Restore(start model.Start) error
}

// Toucher is a policy that wants to know when a kernel uses a block.
type Toucher interface {
	Touch(model.Slot)
}

// FreeWatcher is a policy that wants to know of a free as soon as the program asks for it.
type FreeWatcher interface {
	// FreeRequested tells of a block that queued work may still use. It stays live until Free. A free
	// that completes at once calls only Free.
	FreeRequested(Block)
}

// SyncWatcher is a policy that wants to know when the program has waited for the device.
type SyncWatcher interface {
	// Synchronized is called when the wait ends, with no work queued on any stream.
	Synchronized()
}

// Reporter is a policy that has statistics which the simulator cannot derive.
type Reporter interface {
	// Stats is called once, when the run ends.
	Stats() Stats
}

// Stats are a policy's own statistics. A nil field does not apply.
type Stats struct {
	// Retries counts the requests that were tried again after the policy made room.
	Retries int64
	// Limit is the cap that the policy worked under, where it chose one itself; else 0.
	Limit units.Bytes
	// Reservations fills PJRT's three reservation statistics.
	Reservations *ReservationStats
	BlockPool    *BlockPoolStats
	// Warnings are sentences for the user, such as that a setting had no effect in this run.
	Warnings []string
	// Other is stored as JSON in the policy_stats column. Its values must be finite.
	Other map[string]float64
}

// ReservationStats are PJRT's bytes_reserved, peak_bytes_reserved and bytes_reservable_limit.
// They are not PyTorch's "reserved", which is pool_bytes.
type ReservationStats struct {
	Bytes, PeakBytes units.Bytes
	// Limit is 0 where there is none.
	Limit units.Bytes
}

// BlockPoolStats counts the blocks of a pool of equal blocks. The total and the utilisation
// follow from them.
type BlockPoolStats struct {
	Free, Allocated, Reserved, PeakAllocated int64
	Allocations, Deallocations               int64
}
