// Package kineto decodes the Chrome traces that torch.profiler exports.
//
// The JSON is streamed, and only what a replay needs is kept: memory events, device work, the
// host calls that launch it or wait for it, step names, and the sizes of the operators behind it.
package kineto

import (
	"github.com/allocsim/allocsim/internal/ledger"
	"github.com/allocsim/allocsim/units"
)

// Profile is what a trace tells of all its devices.
type Profile struct {
	Devices []Properties
	// Memory has the events of accelerators in file order, which is not time order.
	// HostMemoryEvents counts those of the CPU.
	Memory           []MemoryEvent
	HostMemoryEvents int
	// Work is in order of launch.
	Work []Work
	// Calls are in order of their end.
	Calls []Call
	// Phases are the profiler's steps or, without any, the outermost annotations, in order.
	Phases []Phase
	// ROCm says that the runtime is AMD's, whose tracer numbers devices in a way of its own.
	ROCm bool
}

// Properties describe a device.
type Properties struct {
	ID          int         `json:"id"`
	Name        string      `json:"name"`
	TotalMemory units.Bytes `json:"totalGlobalMem"`
	WarpSize    int         `json:"warpSize"`
	ThreadsInSM int         `json:"maxThreadsPerMultiprocessor"`
}

// MemoryEvent is a [memory] or [OutOfMemory] event. Its Size and Held are both the block's size.
type MemoryEvent struct {
	ledger.Entry
	// Reserved is what the allocator held from the driver after the event.
	Reserved units.Bytes
	Device   int
	// CUDA is true for NVIDIA and AMD devices, which share one allocator.
	CUDA bool
	Has  ledger.Has
}

// Span is a stretch of time.
type Span struct{ Start, End units.Nanos }

// WorkKind says what a device did.
type WorkKind uint8

// The kinds of work.
const (
	Kernel WorkKind = iota
	Memset
	CopyOnDevice
	CopyToDevice
	CopyToHost
)

// Work is a kernel, a copy or a memset. Its Span is its time on the device.
type Work struct {
	Span
	Name   string
	Device int
	Stream uint64
	// Launch is when the host queued it, or its Start if that was before the profile.
	Launch units.Nanos
	// Operations and Bytes are a kernel's share of its operator's; Bytes is a copy's length.
	Operations int64
	Bytes      units.Bytes
	// Occupancy is a percentage, or 0 if the trace has none.
	Occupancy float64
	Kind      WorkKind
	// Uncounted marks a kernel of a matrix product, attention or convolution whose size the
	// trace does not tell.
	Uncounted bool

	correlation int64
	warpsPerSM  float64
}

// CallKind says what the host asked of the runtime.
type CallKind uint8

// The kinds of call.
const (
	// SyncDevice waits for all work, SyncPart for one stream or event.
	SyncDevice CallKind = iota + 1
	SyncPart
	Malloc
	// FreeInOperator is a cudaFree made while a tensor operator ran, FreeOutside any other.
	FreeInOperator
	FreeOutside
)

// Call is a call of the runtime that waits for the device or changes what the process holds.
type Call struct {
	Span
	Kind   CallKind
	thread int32
}

// Phase is a named part of the run.
type Phase struct {
	Span
	Name string
}
