package engine

import (
	"github.com/allocsim/allocsim/internal/lastuse"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// handovers makes reuse across streams safe for every policy. A freed block may still be used by
// the work queued on its stream, so another stream that gets any of its bytes waits for that work,
// as after cudaStreamWaitEvent. The host does not wait.
type handovers struct {
	last lastuse.Map[streamUse]
	// count is the number of blocks that got such bytes, and delay how long streams were held back.
	count int64
	delay units.Nanos
}

// streamUse says that a stream may use some bytes until a time.
type streamUse struct {
	stream trace.Stream
	until  units.Nanos
}

// leaveToStream records that a block has left its place.
func (e *Engine) leaveToStream(slot trace.Slot) {
	stream := e.streamOf(slot)
	for extent := range e.extentsOf(slot) {
		e.handovers.last.Set(extent, streamUse{stream: stream, until: e.clock.streams[stream]})
	}
}

// awaitOtherStreams holds back the stream of a block that has come to a place.
func (e *Engine) awaitOtherStreams(slot trace.Slot) {
	h, stream := e.handovers, e.streamOf(slot)
	crossed, until := false, units.Nanos(0)
	for extent := range e.extentsOf(slot) {
		h.last.Take(extent, func(_ units.Extent, use streamUse) {
			if use.stream != stream {
				crossed, until = true, max(until, use.until)
			}
		})
	}
	if crossed {
		h.count++
		addTo(&h.delay, e.clock.holdStream(stream, until), "stream_wait_ns")
	}
}

// relocate gives a block the address that it has been copied to.
func (e *Engine) relocate(slot trace.Slot, to units.Address) {
	if e.handovers != nil {
		e.leaveToStream(slot)
	}
	b := &e.Blocks[slot]
	b.Address, b.listed = to, false
	if e.handovers != nil {
		e.awaitOtherStreams(slot)
	}
}

// streamWaits returns the row's count of handovers, and their delay if the trace can tell it.
func (e *Engine) streamWaits() (count, delay *int64) {
	var h handovers
	if e.handovers != nil {
		h = *e.handovers
	}
	if h.count > 0 && !e.Metered {
		e.Warn("Memory freed on one stream was reused on another, which must first wait for the old stream's queued work. " +
			"The trace has no kernels, so that wait is unpriced; cross_stream_reuses counts it.")
		return new(h.count), nil
	}
	return new(h.count), new(int64(h.delay))
}
