// Package trace holds what a program asked of its allocator, and reads and writes it.
//
// Open reads any supported file. A Trace is a header and batches of events that can be walked any
// number of times, from several goroutines at once; one that is too large to keep in memory is
// read again for each walk. Package [model] defines the types, and describes their fields.
package trace

import "github.com/allocsim/allocsim/trace/model"

type (
	// Trace is a validated trace.
	Trace = model.Trace
	// Summary is what one walk over a trace tells.
	Summary = model.Summary
	// Source yields a trace's batches in order.
	Source = model.Source
	// Batch is consecutive events.
	Batch = model.Batch
	// Event is one step of a trace.
	Event = model.Event
	// Op is what an event does.
	Op = model.Op
	// Slot stands for a live block.
	Slot = model.Slot
	// Stream is a stream's handle.
	Stream = model.Stream
	// Pool is a private pool's number.
	Pool = model.Pool
	// Work describes a Compute, Sync, Phase or Configure event.
	Work = model.Work
	// WorkKind is what a Compute event does.
	WorkKind = model.WorkKind
	// Header is what a trace says besides its events.
	Header = model.Header
	// Clock is what Event.Time measures.
	Clock = model.Clock
	// Frame is one line of a call stack.
	Frame = model.Frame
	// Start is the state before the first event.
	Start = model.Start
	// Block is a block that was live at the start.
	Block = model.Block
	// Segment is memory that the allocator held at the start.
	Segment = model.Segment
	// Recorded is what the file shows of the run that made it.
	Recorded = model.Recorded
	// OOM is a request that ran out of memory in the recording.
	OOM = model.OOM
)

// The operations; see [model.Op].
const (
	Alloc        = model.Alloc
	Free         = model.Free
	FreeRequest  = model.FreeRequest
	FreeComplete = model.FreeComplete
	EmptyCache   = model.EmptyCache
	Reserve      = model.Reserve
	Claim        = model.Claim
	Release      = model.Release
	Compute      = model.Compute
	Sync         = model.Sync
	Phase        = model.Phase
	Configure    = model.Configure
	SegmentAlloc = model.SegmentAlloc
	SegmentFree  = model.SegmentFree
	SegmentMap   = model.SegmentMap
	SegmentUnmap = model.SegmentUnmap
	Hole         = model.Hole
)

// The kinds of work; see [model.WorkKind].
const (
	Kernel       = model.Kernel
	Memset       = model.Memset
	CopyOnDevice = model.CopyOnDevice
	CopyToDevice = model.CopyToDevice
	CopyToHost   = model.CopyToHost
)

// The clocks; see [model.Clock].
const (
	NoClock   = model.NoClock
	HostClock = model.HostClock
	TickClock = model.TickClock
)

// New walks source once, to validate and summarise it, and returns the trace; see [model.New].
func New(header *Header, source Source) (*Trace, error) { return model.New(header, source) }
