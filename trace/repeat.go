package trace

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
// bytes stays that of one round. Blocks older than the history exist once: one that the history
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
	case int64(n) > mostRepeatedEvents/max(t.Summary.Events, 1), period > maxTime/units.Nanos(n):
		return nil, fmt.Errorf("%s: cannot repeat it %d times: the result would be too long to replay", t.label(), n)
	}
	header := t.Header
	header.Hash = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s repeated %d", t.Hash, n)))
	header.Recorded.Addresses, header.Recorded.PeakPoolBytes = false, 0
	header.Recorded.Unverifiable = "the trace is repeated, and the recording holds for its first round alone"
	return New(&header, streamed(func(out *batcher) error {
		r := newRepeater(t, out)
		for round := 0; round < n && !out.stopped && t.Summary.Events > 0; round++ {
			if err := r.play(units.Nanos(round) * period); err != nil {
				return err
			}
		}
		return nil
	}))
}

// repeated is a block of the repeated trace.
type repeated struct {
	// request orders blocks by age; it is 0 for one that is older than the history.
	request int64
	size    units.Bytes
	stream  Stream
	pool    Pool
	slot    Slot
	state   slotState
}

type repeater struct {
	trace *Trace
	out   *batcher
	slots slots.Pool[Slot]
	// blocks are this round's and the starting ones, by their slot in the original.
	blocks []repeated
	// carried are the last round's blocks that are still live, oldest first.
	carried []repeated
	// excess is by how much the live bytes, starting blocks aside, exceed those at the round's start.
	excess   units.Bytes
	requests int64
}

func newRepeater(t *Trace, out *batcher) *repeater {
	r := &repeater{trace: t, out: out, blocks: make([]repeated, t.Summary.Slots)}
	for i, block := range t.Start.Blocks {
		r.blocks[i] = repeated{size: block.Size, slot: r.slots.Take(), state: slotAllocated}
	}
	return r
}

func (r *repeater) play(shift units.Nanos) error {
	first := r.requests == 0 && shift == 0
	for batch, err := range r.trace.Batches() {
		if err != nil || r.out.stopped {
			return err
		}
		for i, e := range batch.Events {
			if e.Time += shift; !first && !e.Op.evidence() {
				e.Address = 0
			}
			switch work := batch.WorkOf(&e); {
			case e.Op.begins():
				r.begin(e, batch, i)
			case e.Op.hasBlock():
				r.change(e)
			case work != nil:
				r.out.addWork(e, r.translate(*work))
			default:
				r.out.add(e)
			}
		}
	}
	// The round has reached the bytes that it ends with, so none of the last round's blocks is left.
	r.carried, r.excess = r.carried[:0], 0
	for i := range r.blocks {
		if block := &r.blocks[i]; block.state != slotVacant && block.request > 0 {
			r.carried = append(r.carried, *block)
			block.state = slotVacant
		}
	}
	slices.SortFunc(r.carried, func(a, b repeated) int { return cmp.Compare(a.request, b.request) })
	return nil
}

func (r *repeater) begin(e Event, batch *Batch, index int) {
	for r.excess += e.Size; r.excess > 0 && len(r.carried) > 0; r.carried = r.carried[1:] {
		r.retire(r.carried[0], e.Time)
	}
	r.requests++
	block := repeated{request: r.requests, size: e.Size, stream: e.Stream, pool: e.Pool, slot: r.slots.Take(), state: firstState(e.Op)}
	if e.Failed {
		r.excess -= e.Size
		r.slots.Give(block.slot)
	} else {
		r.blocks[e.Slot] = block
	}
	if e.Slot, e.Work = block.slot, 0; batch.IDs != nil {
		r.out.addNamed(e, batch.IDs[index])
	} else {
		r.out.add(e)
	}
}

func (r *repeater) retire(block repeated, now units.Nanos) {
	op := [...]Op{slotAllocated: Free, slotPending: FreeComplete, slotReserved: Release}[block.state]
	r.out.add(Event{Op: op, Time: now, Slot: block.slot, Stream: block.stream, Pool: block.pool})
	r.excess -= block.size
	r.slots.Give(block.slot)
}

func (r *repeater) change(e Event) {
	block := &r.blocks[e.Slot]
	// A starting block takes each step once.
	if block.state == slotVacant || e.Op == FreeRequest && block.state == slotPending {
		return
	}
	switch e.Op {
	case FreeRequest:
		block.state = slotPending
	case Claim:
		block.state = slotAllocated
	default:
		block.state = slotVacant
		r.slots.Give(block.slot)
		if block.request > 0 {
			r.excess -= block.size
		}
	}
	e.Slot, e.Work = block.slot, 0
	r.out.add(e)
}

func (r *repeater) translate(work Work) Work {
	touched := work.Buffers
	work.Buffers = nil
	for _, slot := range touched {
		if int(slot) < len(r.blocks) && r.blocks[slot].state != slotVacant {
			work.Buffers = append(work.Buffers, r.blocks[slot].slot)
		}
	}
	return work
}
