// Package policies holds the allocator policies, the interface that they share, and the registry
// through which a policy from another module joins them.
//
// A policy only places blocks. It takes memory from the Driver, which enforces capacity and
// charges time; the simulator derives every common metric. A new policy is an options struct, a
// type with Alloc and Free, and a call of Register.
package policies

import (
	"errors"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Policy is an allocator. One value serves one run, on one goroutine. It may also implement
// Trimmer, Reserver, Restorer, Toucher and Reporter.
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
	Stream    trace.Stream
	// Ordinal counts requests from 0: the starting blocks, then each Alloc and Reserve event.
	Ordinal int64
	// Slot names the block until it is freed. Slots are small, so they can index a table.
	Slot trace.Slot
	Pool trace.Pool
	// Pinned blocks must never move.
	Pinned bool
}

// Placement says where a block lies.
type Placement struct {
	Address units.Address
	// Size is all that is held for the block, rounding and unsplit slack included.
	Size units.Bytes
	// Extents is nil for a contiguous block. Otherwise it lists the pieces, whose sizes add up to
	// Size and of which the first is at Address; it must stay unchanged until the block is freed.
	Extents []units.Extent
}

// Block is a live block, where it now lies.
type Block struct {
	Address units.Address
	// Size is the Size of its Placement.
	Size   units.Bytes
	Stream trace.Stream
	Slot   trace.Slot
}

// Env is what a policy is given to work with.
type Env struct {
	Driver Driver
	Host   Host
	// Capacity is the memory that the driver can give, and DeviceBytes all that the device has.
	Capacity, DeviceBytes units.Bytes
	// Limit is the allocator's own cap, or 0. The driver enforces it unless Traits.OwnLimit is set.
	Limit units.Bytes
	// Alignment is the device's least alignment, and PageSize the driver's granule.
	Alignment, PageSize units.Bytes
	// MaxRegionSize is the most that one region or one range may hold, or 0 for no limit.
	MaxRegionSize units.Bytes
	// Future is the trace, for a policy whose Traits say NeedsFuture; for any other it is nil.
	Future *trace.Trace
}

// Driver gives out device memory and charges the host for each call. Its errors wrap
// hw.ErrOutOfMemory. Calling it with an address that it did not give is a fault, which ends the run.
//
// Only the simulator implements Driver, so methods may be added.
type Driver interface {
	// Alloc returns a region of at least size bytes, rounded up to whole pages, like cudaMalloc.
	Alloc(size units.Bytes) (units.Address, error)
	// Free waits for queued device work and takes back the region that starts at address.
	Free(address units.Address)
	// Reserve returns a range of addresses with no memory behind it.
	Reserve(size units.Bytes) (units.Address, error)
	// Unreserve takes back the range that starts at address, in which nothing may be mapped.
	Unreserve(address units.Address)
	// Map puts memory behind part of a range, all or nothing, in pages of the given size: a
	// multiple of Env.PageSize that divides the extent's size. Each page has its cost.
	Map(extent units.Extent, page units.Bytes) error
	// Unmap waits for queued device work and takes back the memory behind part of a range.
	Unmap(extent units.Extent, page units.Bytes)
	// Remap moves the memory behind from, which holds no live block, to unmapped addresses of
	// a range. Nothing is copied, and the bytes held do not change.
	Remap(from units.Extent, to units.Address, page units.Bytes)
	// Held returns the bytes that the policy has, and Available how many more it can get.
	Held() units.Bytes
	Available() units.Bytes
}

// Host is the simulated process around a policy: its clock, its pending frees and its copies.
//
// Only the simulator implements Host, so methods may be added.
type Host interface {
	// Now returns the host's virtual time.
	Now() units.Nanos
	// After calls do between two events, once delay has passed. It is never called after the
	// trace has ended. If the trace is idle for several delays, a do that calls After again
	// runs for each of them, so a timer with nothing to do should wait to be set by Alloc or Free.
	After(delay units.Nanos, do func())
	// CompleteFrees waits for the device and completes every pending free, which calls the
	// policy's Free before it returns.
	CompleteFrees()
	// Move stops the host, waits for the device, and copies a live, contiguous, unpinned block to
	// an address that may overlap its old place. It needs Traits.MovesData.
	Move(slot trace.Slot, to units.Address)
	// StartMove copies a block in the background, to a place that overlaps nothing. Both places
	// are held until done is called: between two events, or from FinishMoves. If the block is
	// freed first, Free gets its old address, the copy is cancelled, and done is never called.
	StartMove(slot trace.Slot, to units.Address, done func())
	// FinishMoves stops the host until every background copy has ended and its done has run.
	FinishMoves()
}

// Trimmer is a policy that can return idle memory to the driver.
type Trimmer interface {
	// Trim serves an empty_cache, after every pending free has completed. A pool other than 0 is
	// a private pool that the program has let go of.
	Trim(pool trace.Pool)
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
	Restore(start trace.Start) error
}

// Toucher is a policy that wants to know when a kernel uses a block.
type Toucher interface {
	Touch(trace.Slot)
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

// ceiling returns the most that a policy can ever hold.
func (e *Env) ceiling() units.Bytes {
	if e.Limit > 0 {
		return min(e.Limit, e.Capacity)
	}
	return e.Capacity
}

// isOutOfMemory tells a refusal for lack of memory from a fault.
func isOutOfMemory(err error) bool { return errors.Is(err, hw.ErrOutOfMemory) }
