package gen

import (
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

const (
	batchEvents  = 4096
	batchBuffers = 1 << 16
	// The host takes from half to one and a half times these for an allocator call and a launch.
	meanCallGap   = units.Microsecond
	meanLaunchGap = 4 * units.Microsecond
)

// block is a live block or reservation. The zero block stands for none.
type block struct {
	slot trace.Slot
	size units.Bytes
}

// emitter turns a workload's calls into batches. Once its consumer has stopped it drops them, so a
// workload need only look at stopped in its long loops.
type emitter struct {
	random
	stopped bool

	// gaps has a stream of its own, so that more or fewer launches do not change the sizes.
	gaps    random
	yield   func(*trace.Batch, error) bool
	batch   *trace.Batch
	buffers []trace.Slot // backs the Buffers of the batch's work
	now     units.Nanos
	events  int64
	slots   slots.Pool[trace.Slot]
}

func newEmitter(seed int64, yield func(*trace.Batch, error) bool) *emitter {
	return &emitter{random: newRandom(seed, 0), gaps: newRandom(seed, 1), yield: yield, batch: newBatch(0)}
}

func newBatch(works int) *trace.Batch {
	return &trace.Batch{Events: make([]trace.Event, 0, batchEvents), Work: make([]trace.Work, 0, works)}
}

func (e *emitter) flush() {
	if !e.stopped && len(e.batch.Events) > 0 {
		e.stopped = !e.yield(e.batch, nil)
	}
	e.batch, e.buffers = newBatch(len(e.batch.Work)), make([]trace.Slot, 0, len(e.buffers))
}

func (e *emitter) emit(event trace.Event, meanGap units.Nanos) {
	event.Time = e.now
	e.now += units.Nanos(e.gaps.between(int64(meanGap)/2, int64(meanGap)*3/2))
	e.events++
	e.batch.Events = append(e.batch.Events, event)
	if len(e.batch.Events) == batchEvents || len(e.buffers) >= batchBuffers {
		e.flush()
	}
}

func (e *emitter) occupy(op trace.Op, size units.Bytes) block {
	slot := e.slots.Take()
	e.emit(trace.Event{Op: op, Slot: slot, Size: size}, meanCallGap)
	return block{slot, size}
}

func (e *emitter) vacate(op trace.Op, blocks []block) {
	for _, b := range blocks {
		if b.size > 0 {
			e.slots.Give(b.slot)
			e.emit(trace.Event{Op: op, Slot: b.slot}, meanCallGap)
		}
	}
}

// alloc asks for a block, unless size is 0.
func (e *emitter) alloc(size units.Bytes) block {
	if size == 0 {
		return block{}
	}
	return e.occupy(trace.Alloc, size)
}

func (e *emitter) reserve(size units.Bytes) block { return e.occupy(trace.Reserve, size) }
func (e *emitter) claim(b block)                  { e.emit(trace.Event{Op: trace.Claim, Slot: b.slot}, meanCallGap) }
func (e *emitter) free(blocks ...block)           { e.vacate(trace.Free, blocks) }
func (e *emitter) release(blocks ...block)        { e.vacate(trace.Release, blocks) }

// sync ends a step, so that the host does not run ahead of the device for ever.
func (e *emitter) sync() { e.emit(trace.Event{Op: trace.Sync}, meanCallGap) }

func (e *emitter) phase(name string) { e.work(trace.Phase, trace.Work{Name: name}, meanCallGap) }

// kernel launches work that reads or writes each of its buffers once.
func (e *emitter) kernel(name string, operations int64, touched ...block) {
	work := trace.Work{Name: name, Operations: operations, Buffers: e.slotsOf(touched)}
	for _, b := range touched {
		work.Bytes += b.size
	}
	e.work(trace.Compute, work, meanLaunchGap)
}

// transfer launches a copy of length bytes.
func (e *emitter) transfer(name string, kind trace.WorkKind, length units.Bytes, touched ...block) {
	e.work(trace.Compute, trace.Work{Name: name, Kind: kind, Bytes: length, Buffers: e.slotsOf(touched)}, meanLaunchGap)
}

func (e *emitter) work(op trace.Op, work trace.Work, meanGap units.Nanos) {
	e.batch.Work = append(e.batch.Work, work)
	e.emit(trace.Event{Op: op, Work: int32(len(e.batch.Work))}, meanGap)
}

func (e *emitter) slotsOf(blocks []block) []trace.Slot {
	start := len(e.buffers)
	for _, b := range blocks {
		if b.size > 0 {
			e.buffers = append(e.buffers, b.slot)
		}
	}
	return e.buffers[start:len(e.buffers):len(e.buffers)]
}
