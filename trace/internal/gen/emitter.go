package gen

import (
	"github.com/allocsim/allocsim/internal/random"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

const (
	// batchBuffers ends a batch early, so that kernels which touch many blocks cannot make it large.
	batchBuffers = 1 << 16
	// The host takes from half to one and a half times these for an allocator call and a launch.
	meanCallGap   = units.Microsecond
	meanLaunchGap = 4 * units.Microsecond
)

// block is a live block or reservation. The zero block stands for none.
type block struct {
	slot model.Slot
	size units.Bytes
}

// emitter turns a workload's calls into events. Once the walker has stopped they are dropped, so a
// workload need only look at Stopped in its long loops.
type emitter struct {
	random.Stream
	*input.Batcher

	// gaps has a stream of its own, so that more or fewer launches do not change the sizes.
	gaps    random.Stream
	buffers []model.Slot // backs the Buffers of recent work
	now     units.Nanos
	events  int64
	slots   slots.Pool[model.Slot]
}

// stamp counts an event, gives it its time, and moves the clock on.
func (e *emitter) stamp(event model.Event, meanGap units.Nanos) model.Event {
	event.Time = e.now
	e.now += units.Nanos(e.gaps.Between(int64(meanGap)/2, int64(meanGap)*3/2))
	e.events++
	return event
}

func (e *emitter) emit(event model.Event) { e.Add(e.stamp(event, meanCallGap)) }

func (e *emitter) occupy(op model.Op, size units.Bytes) block {
	slot := e.slots.Take()
	e.emit(model.Event{Op: op, Slot: slot, Size: size})
	return block{slot, size}
}

func (e *emitter) vacate(op model.Op, blocks []block) {
	for _, b := range blocks {
		if b.size > 0 {
			e.slots.Give(b.slot)
			e.emit(model.Event{Op: op, Slot: b.slot})
		}
	}
}

// alloc asks for a block, unless size is 0.
func (e *emitter) alloc(size units.Bytes) block {
	if size == 0 {
		return block{}
	}
	return e.occupy(model.Alloc, size)
}

func (e *emitter) reserve(size units.Bytes) block { return e.occupy(model.Reserve, size) }
func (e *emitter) claim(b block)                  { e.emit(model.Event{Op: model.Claim, Slot: b.slot}) }
func (e *emitter) free(blocks ...block)           { e.vacate(model.Free, blocks) }
func (e *emitter) release(blocks ...block)        { e.vacate(model.Release, blocks) }

// sync ends a step, so that the host does not run ahead of the device for ever.
func (e *emitter) sync() { e.emit(model.Event{Op: model.Sync}) }

func (e *emitter) phase(name string) { e.work(model.Phase, model.Work{Name: name}, meanCallGap) }

// kernel launches work that reads or writes each of its buffers once.
func (e *emitter) kernel(name string, operations int64, touched ...block) {
	work := model.Work{Name: name, Operations: operations, Buffers: e.slotsOf(touched)}
	for _, b := range touched {
		work.Bytes += b.size
	}
	e.work(model.Compute, work, meanLaunchGap)
}

// transfer launches a copy of length bytes.
func (e *emitter) transfer(name string, kind model.WorkKind, length units.Bytes, touched ...block) {
	e.work(model.Compute, model.Work{Name: name, Kind: kind, Bytes: length, Buffers: e.slotsOf(touched)}, meanLaunchGap)
}

func (e *emitter) work(op model.Op, work model.Work, meanGap units.Nanos) {
	e.AddWork(e.stamp(model.Event{Op: op}, meanGap), work)
	if len(e.buffers) >= batchBuffers {
		e.Flush()
		e.buffers = make([]model.Slot, 0, len(e.buffers))
	}
}

func (e *emitter) slotsOf(blocks []block) []model.Slot {
	start := len(e.buffers)
	for _, b := range blocks {
		if b.size > 0 {
			e.buffers = append(e.buffers, b.slot)
		}
	}
	return e.buffers[start:len(e.buffers):len(e.buffers)]
}
