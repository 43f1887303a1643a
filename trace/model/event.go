package model

import (
	"strconv"

	"github.com/allocsim/allocsim/units"
)

// Op says what an event does.
type Op uint8

// What the program asked for.
const (
	// Alloc asks for Size bytes, which live in Slot until they are freed.
	Alloc Op = iota + 1
	// Free gives the block in Slot back, and the free completes at once.
	Free
	// FreeRequest gives the block in Slot back while another stream may still use it.
	FreeRequest
	// FreeComplete ends a FreeRequest: the memory can be used again.
	FreeComplete
	// EmptyCache asks the allocator to return what it does not need to the driver. With a Pool,
	// it says that the program has let go of that private pool, and concerns that pool alone.
	EmptyCache
	// Reserve sets Size bytes aside in Slot, for a Claim or a Release.
	Reserve
	// Claim turns the reservation in Slot into an allocation.
	Claim
	// Release gives up the reservation in Slot.
	Release
	// Compute queues Work on Stream.
	Compute
	// Sync makes the host wait for all queued work. The Duration of its Work, if it has one, is
	// how long the recorded host waited; Time is when that wait ended.
	Sync
	// Phase ends the current phase and begins the one that its Work names, if it has one.
	Phase
	// Configure changes the settings of the framework's allocator to the Name of its Work, in that
	// allocator's syntax. With a Pool it concerns that private pool alone. Other policies ignore it.
	Configure
)

// What the recorded allocator asked of its driver, for Size bytes at Address. No policy sees these
// events; a model is checked against them. They come before the Alloc or EmptyCache that caused them.
// The Alignment of a map or an unmap is the size of its pages, on which its cost depends.
const (
	SegmentAlloc Op = iota + 32
	SegmentFree
	SegmentMap
	SegmentUnmap
	// Hole is no driver call, but evidence too: the recorded allocator showed Size bytes at Address
	// to be free, by logging an allocation and a free that the program never asked for.
	Hole
)

// Place says whether an Alloc is tied to a place, as the blocks of a CUDA graph's checkpoint are.
// Only a model of the framework's allocator heeds it; to other policies, every Alloc is alike.
type Place uint8

// The kinds of place.
const (
	Anywhere Place = iota
	// Saved is an ordinary request, whose place a later one returns to.
	Saved
	// Restored goes where the last Saved request with its Address and Size went or, without one, to Address.
	Restored
)

var opNames = map[Op]string{
	Alloc: "alloc", Free: "free", FreeRequest: "free_request", FreeComplete: "free_complete",
	EmptyCache: "empty_cache", Reserve: "reserve", Claim: "claim", Release: "release",
	Compute: "compute", Sync: "sync", Phase: "phase", Configure: "configure",
	SegmentAlloc: "segment_alloc", SegmentFree: "segment_free",
	SegmentMap: "segment_map", SegmentUnmap: "segment_unmap", Hole: "hole",
}

// String returns the operation's name in the event formats.
func (op Op) String() string {
	if name, ok := opNames[op]; ok {
		return name
	}
	return "op " + strconv.Itoa(int(op))
}

// Slot stands for a live block. Slots are dense and are used again once a free has completed, so
// they can index a table whose length follows the number of live blocks.
type Slot int32

// Stream is a stream's handle as the recording gives it; 0 is the default stream.
type Stream uint64

// Pool numbers a private pool, such as a CUDA graph's; 0 is the default pool.
type Pool uint16

// Event is one step of a trace. It holds no pointers, so that long traces cost the garbage
// collector nothing; text and kernels lie beside it in the Batch and the Header.
type Event struct {
	// Time never falls from one event to the next. Header.Clock says what it measures.
	Time units.Nanos
	// Size is what was asked for, unrounded and above 0. Frees, claims and releases need none.
	// An EmptyCache has a Size only if a reader inferred the call from released memory, and a limit
	// on the allocator below this size would explain the release equally well.
	Size units.Bytes
	// Address is where the recorded allocator put the block or segment, if the trace tells.
	Address units.Address
	Stream  Stream
	// Alignment is what the address must be a multiple of, or 0 if the program does not care.
	Alignment uint32
	Slot      Slot
	// Stack is 1 + an index into Header.Stacks, or 0.
	Stack int32
	// Work is 1 + an index into Batch.Work, or 0.
	Work int32
	Pool Pool
	Op   Op
	// Pinned marks a block that must never move.
	Pinned bool
	// Failed marks an Alloc that ran out of memory in the recording. The program never used the
	// block, so no free follows, and Slot is vacant again after the event.
	Failed bool
	Place  Place
}

// Batch is a run of consecutive events. Nobody changes a batch once it has been handed out, unless
// it was only lent, by [Trace.Borrow].
type Batch struct {
	Events []Event
	// IDs is nil, or has for each Alloc and Reserve, at the event's index, the block's name in the
	// file. A block without one goes by the number of its request, counted from 0 with the blocks of
	// Header.Start first.
	IDs  []string
	Work []Work
}

// WorkOf returns the work of one of the batch's events, or nil.
func (b *Batch) WorkOf(e *Event) *Work {
	if e.Work == 0 {
		return nil
	}
	return &b.Work[e.Work-1]
}

// WorkKind says what a Compute event does.
type WorkKind uint8

// The kinds of work.
const (
	Kernel WorkKind = iota
	Memset
	CopyOnDevice
	CopyToDevice
	CopyToHost
)

// Work describes a Compute, Sync, Phase or Configure event. A number that the trace does not tell is 0.
type Work struct {
	Name string
	Kind WorkKind
	// Operations counts arithmetic operations; a multiply-add is two.
	Operations int64
	// Bytes is the memory traffic, read plus written; for a copy or a memset, its length.
	Bytes units.Bytes
	// Duration is the time taken on the recording's hardware.
	Duration units.Nanos
	// Occupancy is the percentage of the device's threads that the launch can fill.
	Occupancy float64
	// Buffers are the live blocks that the work touches.
	Buffers []Slot
	// Weights is the part of Bytes that lies in no block, such as a model's constants. A device
	// with SRAM fetches it from main memory.
	Weights units.Bytes
}
