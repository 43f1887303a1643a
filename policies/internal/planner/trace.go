package planner

import (
	"strconv"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Requests returns a buffer, without an id, for each request of a trace: the blocks that are
// live at its start, then each Alloc and Reserve event. Lifetimes count the events that begin or end a
// block. A block lives until its free has completed, a reservation from when it is made, and a
// request that failed in the recording for an instant. Every alignment becomes a multiple of
// the given one.
func Requests(t *trace.Trace, alignment units.Bytes) ([]Buffer, error) {
	w := newWalker(t, alignment, false)
	err := w.walk()
	return w.buffers, err
}

// NamedRequests is Requests with the trace's ids.
func NamedRequests(t *trace.Trace, alignment units.Bytes) ([]Buffer, error) {
	w := newWalker(t, alignment, true)
	err := w.walk()
	return w.buffers, err
}

// FromTrace is Requests for a plan that people will read: each buffer has an id of its own, and a
// trace that counts time in ticks, as a lifetime CSV does, keeps them.
func FromTrace(t *trace.Trace, alignment units.Bytes) ([]Buffer, error) {
	w := newWalker(t, alignment, true)
	if err := w.walk(); err != nil {
		return nil, err
	}
	if t.Clock == trace.TickClock && w.ticksSuffice() {
		for i := range w.buffers {
			b := &w.buffers[i]
			b.Lower, b.Upper = w.times[b.Lower], w.times[b.Upper]
		}
	}
	makeUnique(w.buffers)
	return w.buffers, nil
}

// walker turns events into buffers.
type walker struct {
	trace *trace.Trace
	// onEvent, if set, is called before each event, and onWork for each Compute event.
	onEvent   func(*trace.Event)
	onWork    func(*trace.Work)
	buffers   []Buffer
	live      units.Bytes
	alignment units.Bytes
	named     bool
	// bufferAt is 1 + the index of the buffer in each slot, or 0.
	bufferAt []int
	// times has the time of each position that a lifetime can begin or end at.
	times []int64
}

func newWalker(t *trace.Trace, alignment units.Bytes, named bool) *walker {
	return &walker{trace: t, alignment: max(alignment, 1), named: named, bufferAt: make([]int, t.Summary.Slots)}
}

func (w *walker) walk() error {
	t := w.trace
	w.buffers = make([]Buffer, 0, int64(len(t.Start.Blocks))+t.Summary.Allocations+t.Summary.Failures)
	for i, block := range t.Start.Blocks {
		w.begin(&trace.Event{Slot: trace.Slot(i), Size: block.Size}, block.ID)
	}
	if len(w.buffers) > 0 {
		w.times = append(w.times, int64(t.Summary.FirstTime)-1)
	}
	for batch, err := range t.Batches() {
		if err != nil {
			return err
		}
		for i := range batch.Events {
			id := ""
			if batch.IDs != nil {
				id = batch.IDs[i]
			}
			if w.onEvent != nil {
				w.onEvent(&batch.Events[i])
			}
			if e := &batch.Events[i]; e.Op == trace.Compute && w.onWork != nil {
				w.onWork(batch.WorkOf(e))
			} else {
				w.step(e, id)
			}
		}
	}
	for slot := range w.bufferAt {
		w.end(trace.Slot(slot))
	}
	w.times = append(w.times, int64(t.Summary.LastTime)+1)
	return nil
}

func (w *walker) step(e *trace.Event, id string) {
	switch e.Op {
	case trace.Alloc, trace.Reserve:
		w.begin(e, id)
		w.times = append(w.times, int64(e.Time))
		if e.Failed {
			w.end(e.Slot)
		}
	case trace.Free, trace.FreeComplete, trace.Release:
		w.end(e.Slot)
		w.times = append(w.times, int64(e.Time))
	default:
	}
}

func (w *walker) begin(e *trace.Event, id string) {
	own := max(units.Bytes(e.Alignment), 1)
	b := Buffer{Lower: int64(len(w.times)), Size: e.Size, Alignment: CommonMultiple(own, w.alignment)}
	if w.live += e.Size; e.Pinned {
		b.Fixed = new(units.Bytes(e.Address))
	}
	if w.named {
		if b.ID = id; id == "" {
			b.ID = strconv.Itoa(len(w.buffers))
		}
	}
	w.buffers = append(w.buffers, b)
	w.bufferAt[e.Slot] = len(w.buffers)
}

func (w *walker) end(slot trace.Slot) {
	if bufferAt := w.bufferAt[slot]; bufferAt > 0 {
		w.live -= w.buffers[bufferAt-1].Size
		w.buffers[bufferAt-1].Upper, w.bufferAt[slot] = int64(len(w.times)), 0
	}
}

// ticksSuffice reports whether blocks that are live together in event order are so in ticks too.
// They are not if a block ends in a tick in which one has already begun.
func (w *walker) ticksSuffice() bool {
	begins := make([]bool, len(w.times))
	for _, b := range w.buffers {
		begins[b.Lower] = true
	}
	for _, b := range w.buffers {
		if last := b.Upper - 1; begins[last] && w.times[last] >= w.times[b.Upper] {
			return false
		}
	}
	return true
}

// makeUnique renames the later uses of an id "x" to "x#2", "x#3" and so on, passing over names
// that the trace itself has.
func makeUnique(buffers []Buffer) {
	uses := make(map[string]int, len(buffers))
	for _, b := range buffers {
		uses[b.ID] = 0
	}
	for i, b := range buffers {
		if uses[b.ID]++; uses[b.ID] == 1 {
			continue
		}
		for ; ; uses[b.ID]++ {
			buffers[i].ID = b.ID + "#" + strconv.Itoa(uses[b.ID])
			if _, taken := uses[buffers[i].ID]; !taken {
				break
			}
		}
	}
}
