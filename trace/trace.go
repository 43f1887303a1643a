// Package trace holds what a program asked of its allocator, and reads and writes it.
//
// Open reads any supported file. A Trace is a header and batches of events that can be walked any
// number of times, from several goroutines at once; one that is too large to keep in memory is
// read again for each walk. Package [model] defines the types, and describes their fields.
package trace

import "github.com/allocsim/allocsim/trace/model"

// The types of a trace.
//
//nolint:revive // each alias is documented where its type is defined
type (
	Trace    = model.Trace    // a validated trace
	Summary  = model.Summary  // what one walk over a trace tells
	Source   = model.Source   // yields a trace's batches in order
	Batch    = model.Batch    // consecutive events
	Event    = model.Event    // one step of a trace
	Op       = model.Op       // what an event does
	Slot     = model.Slot     // stands for a live block
	Stream   = model.Stream   // a stream's handle
	Pool     = model.Pool     // a private pool's number
	Work     = model.Work     // describes a Compute, Sync or Phase event
	WorkKind = model.WorkKind // what a Compute event does
	Header   = model.Header   // what a trace says besides its events
	Clock    = model.Clock    // what Event.Time measures
	Frame    = model.Frame    // one line of a call stack
	Start    = model.Start    // the state before the first event
	Block    = model.Block    // a block that was live at the start
	Segment  = model.Segment  // memory that the allocator held at the start
	Recorded = model.Recorded // what the file shows of the run that made it
	OOM      = model.OOM      // a request that ran out of memory in the recording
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
