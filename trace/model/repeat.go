package model

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/units"
)

// mostRepeatedEvents is hours of replay, so a count beyond it is a typing mistake.
const mostRepeatedEvents = 1e11

// Repeat returns the trace n times over, to show fragmentation that builds up slowly. The result
// streams, so its memory does not grow with n. Repeat(1) is the trace itself.
//
// Blocks that a round leaves live are freed during the next, oldest first, as fast as its own
// blocks take their place. Memory thus never empties between rounds, while the peak of requested
// bytes stays that of one round. The starting blocks exist once: one that the history
// frees is freed in the first round, and any other stays throughout.
//
// Each round follows the last after the mean gap between events. Recorded addresses hold for the
// first round alone, so the result cannot be verified.
func (t *Trace) Repeat(n int) (*Trace, error) {
	if n == 1 {
		return t, nil
	}
	span := t.Summary.LastTime - t.Summary.FirstTime
	period := span + span/units.Nanos(max(t.Summary.Events-1, 1))
	switch {
	case n < 1:
		return nil, fmt.Errorf("%s: cannot repeat it %d times: the least is 1", t.label(), n)
	case int64(n) > mostRepeatedEvents/max(t.Summary.Events, 1), period > MaxTime/units.Nanos(n):
		return nil, fmt.Errorf("%s: cannot repeat it %d times: the result would be too long to replay", t.label(), n)
	}
	header := t.Header
	header.Hash = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s repeated %d", t.Hash, n)))
	header.Recorded.Addresses, header.Recorded.PeakPoolBytes = false, 0
	header.Recorded.Unverifiable = "the trace is repeated, and the recording holds for its first round alone"
	return New(&header, func(yield func(*Batch, error) bool) {
		r := newRepeater(t, yield)
		for round := 0; round < n && t.Summary.Events > 0; round++ {
			if !r.play(units.Nanos(round) * period) {
				return
			}
		}
		r.flush()
	})
}

// repeated is a block of the repeated trace.
type repeated struct {
	// request orders blocks by age; it is 0 for a starting block.
	request int64
	size    units.Bytes
	stream  Stream
	pool    Pool
	slot    Slot
	state   slots.State
}

type repeater struct {
	trace *Trace
	yield func(*Batch, error) bool
	out   *Batch
	slots slots.Pool[Slot]
	// blocks are this round's and the starting ones, by their slot in the original.
	blocks []repeated
	// carried are the last round's blocks that are still live, oldest first.
	carried []repeated
	// excess is by how much the live bytes, starting blocks aside, exceed those at the round's start.
	excess   units.Bytes
	requests int64
}

func newRepeater(t *Trace, yield func(*Batch, error) bool) *repeater {
	r := &repeater{trace: t, yield: yield, out: &Batch{}, blocks: make([]repeated, t.Summary.Slots)}
	for i, block := range t.Start.Blocks {
		r.blocks[i] = repeated{size: block.Size, slot: r.slots.Take(), state: slots.Allocated}
	}
	return r
}

// repeatedBatchLength is how many events are gathered before they are handed on.
const repeatedBatchLength = 4096

// flush hands the gathered events on, and reports whether the walker wants more.
func (r *repeater) flush() bool {
	batch := r.out
	if batch.IDs != nil {
		batch.IDs = append(batch.IDs, make([]string, len(batch.Events)-len(batch.IDs))...)
	}
	r.out = &Batch{Events: make([]Event, 0, len(batch.Events))}
	return len(batch.Events) == 0 || r.yield(batch, nil)
}

func (r *repeater) add(e Event) { r.out.Events = append(r.out.Events, e) }

// play adds one round, and reports whether to go on.
func (r *repeater) play(shift units.Nanos) bool {
	first := r.requests == 0 && shift == 0
	for batch, err := range r.trace.Borrow() {
		if err != nil {
			r.yield(nil, err)
			return false
		}
		for i, e := range batch.Events {
			if e.Time += shift; !first && e.Op < SegmentAlloc && e.Place == Anywhere {
				e.Address = 0
			}
			switch e.Op {
			case Alloc, Reserve:
				r.begin(e, batch, i)
			case Free, FreeRequest, FreeComplete, Claim, Release:
				r.change(e)
			default:
				if work := batch.WorkOf(&e); work != nil {
					r.out.Work = append(r.out.Work, r.translate(*work))
					e.Work = int32(len(r.out.Work))
				}
				r.add(e)
			}
			if len(r.out.Events) >= repeatedBatchLength && !r.flush() {
				return false
			}
		}
	}
	// The new blocks have displaced all of the last round's by now, and are carried on in their turn.
	r.carried, r.excess = r.carried[:0], 0
	for i := range r.blocks {
		if block := &r.blocks[i]; block.state != slots.Vacant && block.request > 0 {
			r.carried = append(r.carried, *block)
			block.state = slots.Vacant
		}
	}
	slices.SortFunc(r.carried, func(a, b repeated) int { return cmp.Compare(a.request, b.request) })
	return true
}

func (r *repeater) begin(e Event, batch *Batch, index int) {
	for r.excess += e.Size; r.excess > 0 && len(r.carried) > 0; r.carried = r.carried[1:] {
		r.retire(r.carried[0], e.Time)
	}
	r.requests++
	block := repeated{request: r.requests, size: e.Size, stream: e.Stream, pool: e.Pool, slot: r.slots.Take(), state: slots.Allocated}
	if e.Op == Reserve {
		block.state = slots.Reserved
	}
	if e.Failed {
		r.excess -= e.Size
		r.slots.Give(block.slot)
	} else {
		r.blocks[e.Slot] = block
	}
	if e.Slot, e.Work = block.slot, 0; batch.IDs != nil {
		*slots.At(&r.out.IDs, int32(len(r.out.Events))) = batch.IDs[index]
	}
	r.add(e)
}

// retire frees a block that was carried over from the last round.
func (r *repeater) retire(block repeated, now units.Nanos) {
	op := [...]Op{slots.Allocated: Free, slots.Pending: FreeComplete, slots.Reserved: Release}[block.state]
	r.add(Event{Op: op, Time: now, Slot: block.slot, Stream: block.stream, Pool: block.pool})
	r.excess -= block.size
	r.slots.Give(block.slot)
}

func (r *repeater) change(e Event) {
	block := &r.blocks[e.Slot]
	// A starting block is freed in the first round only, so later rounds skip its events.
	if block.state == slots.Vacant || e.Op == FreeRequest && block.state == slots.Pending {
		return
	}
	switch e.Op {
	case FreeRequest:
		block.state = slots.Pending
	case Claim:
		block.state = slots.Allocated
	default:
		block.state = slots.Vacant
		r.slots.Give(block.slot)
		if block.request > 0 {
			r.excess -= block.size
		}
	}
	e.Slot, e.Work = block.slot, 0
	r.add(e)
}

// translate gives the work's buffers their slots in the repeated trace.
func (r *repeater) translate(work Work) Work {
	touched := work.Buffers
	work.Buffers = nil
	for _, slot := range touched {
		if int(slot) < len(r.blocks) && r.blocks[slot].state != slots.Vacant {
			work.Buffers = append(work.Buffers, r.blocks[slot].slot)
		}
	}
	return work
}
