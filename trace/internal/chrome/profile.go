package chrome

import (
	"github.com/allocsim/allocsim/trace/internal/ledger"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// profile is what a trace tells of all its devices.
type profile struct {
	Devices []deviceProperties
	// Memory has the events of accelerators in file order, which is not time order.
	// HostMemoryEvents counts those of the CPU.
	Memory           []memoryEvent
	HostMemoryEvents int
	// Operators are those that the memory events name.
	Operators ledger.Operators
	// Work is in order of launch.
	Work []deviceWork
	// Calls are in order of their end.
	Calls []runtimeCall
	// Phases are the profiler's steps or, without any, the outermost annotations, in order.
	Phases []phaseSpan
	// ROCm says that the runtime is AMD's, whose tracer numbers devices in a way of its own.
	ROCm bool
}

type deviceProperties struct {
	ID          int         `json:"id"`
	Name        string      `json:"name"`
	TotalMemory units.Bytes `json:"totalGlobalMem"`
	WarpSize    int         `json:"warpSize"`
	ThreadsInSM int         `json:"maxThreadsPerMultiprocessor"`
}

// memoryEvent is a [memory] or [OutOfMemory] event. Its Size and Held are both the block's size.
type memoryEvent struct {
	ledger.Entry
	// Reserved is what the allocator held from the driver after the event.
	Reserved units.Bytes
	Device   int
	// CUDA is true for NVIDIA and AMD devices, which share one allocator.
	CUDA bool
	Has  ledger.Has
}

type timeSpan struct{ Start, End units.Nanos }

// deviceWork is a kernel, a copy or a memset. Its timeSpan is its time on the device, and a kernel's
// Operations and Bytes are its share of its operator's.
type deviceWork struct {
	timeSpan
	model.Work
	Device int
	Stream model.Stream
	// Launch is when the host queued it, or its Start if that was before the profile.
	Launch units.Nanos
	// Uncounted marks a kernel of a matrix product, attention or convolution whose size the
	// trace does not tell.
	Uncounted bool

	correlation int64
	warpsPerSM  float64
}

// callKind says what the host asked of the runtime.
type callKind uint8

const (
	// syncDevice waits for all work, syncPart for one stream or event.
	syncDevice callKind = iota + 1
	syncPart
	mallocCall
	// freeInOperator is a cudaFree made while a tensor operator ran, freeOutside any other.
	freeInOperator
	freeOutside
)

// runtimeCall is a call of the runtime that waits for the device or changes what the process holds.
type runtimeCall struct {
	timeSpan
	Kind   callKind
	thread int32
}

// phaseSpan is a named part of the run.
type phaseSpan struct {
	timeSpan
	Name string
}
