package api

import (
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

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
	Future *model.Trace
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
	// multiple of Env.PageSize that divides the extent's size. Each page is one physical handle,
	// which has its cost and can only be unmapped or remapped whole.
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
	// Phase returns the name of the part of the program that is running, or "" if it has none.
	Phase() string
	// Site returns the call site of the request that is being served, or else of the latest.
	Site() Site
	// Frames returns the call stack of a site, innermost frame first, or nil for site 0.
	Frames(Site) []model.Frame
	// After calls do between two events, once delay has passed. It is never called after the
	// trace has ended. If the trace is idle for several delays, a do that calls After again
	// runs for each of them, so a timer with nothing to do should wait to be set by Alloc or Free.
	After(delay units.Nanos, do func())
	// CompleteFrees waits for the device and completes every pending free, which calls the
	// policy's Free before it returns.
	CompleteFrees()
	// Move stops the host, waits for the device, and copies a live, contiguous, unpinned block to
	// an address that may overlap its old place. It needs Traits.MovesData.
	Move(slot model.Slot, to units.Address)
	// StartMove copies a block in the background, to a place that overlaps nothing. Both places
	// are held until done is called: between two events, or from FinishMoves. If the block is
	// freed first, Free gets its old address, the copy is cancelled, and done is never called.
	StartMove(slot model.Slot, to units.Address, done func())
	// FinishMoves stops the host until every background copy has ended and its done has run.
	FinishMoves()
}
