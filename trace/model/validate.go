package model

import (
	"errors"
	"fmt"
	"math"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/units"
)

// MaxTime is the longest that a trace, or any work in it, may last. It leaves a simulation room
// to add its own costs.
const MaxTime = units.Nanos(math.MaxInt64 / 4)

type slotRecord struct {
	size  units.Bytes
	state slots.State
}

// validator checks what every consumer relies on, so that none has to. Readers report a file's
// faults themselves, by row or offset; this catches what they miss, and faults of hand-made sources.
type validator struct {
	summary  Summary
	blocks   []slotRecord
	live     units.Bytes
	maxStack int32
	// stream is that of the latest request.
	stream Stream
}

func newValidator(header *Header) (*validator, error) {
	s := &validator{}
	for i, block := range header.Start.Blocks {
		state := slots.Allocated
		if block.Pending {
			state = slots.Pending
		}
		if err := s.occupy(&Event{Slot: Slot(i), Size: block.Size, Stack: block.Stack, Stream: block.Stream}, state); err != nil {
			return nil, fmt.Errorf("starting block %d: %w", i, err)
		}
	}
	s.summary.PeakEvent = -1
	return s, nil
}

func (s *validator) add(batch *Batch) error {
	if batch.IDs != nil && len(batch.IDs) != len(batch.Events) {
		return fmt.Errorf("a batch has %d events and %d ids", len(batch.Events), len(batch.IDs))
	}
	for events := s.skipPlain(batch.Events); len(events) > 0; events = s.skipPlain(events[1:]) {
		if err := s.step(batch, &events[0]); err != nil {
			return fmt.Errorf("event %d (%v): %w", s.summary.Events, events[0].Op, err)
		}
		s.summary.Events++
	}
	return nil
}

// skipPlain does what step would for the events that make up most of a long trace: sound frees, and
// sound allocations that change only the counts. It returns the events from the first other one on.
func (s *validator) skipPlain(events []Event) []Event {
	if s.summary.Events == 0 {
		return events
	}
	latest := s.summary.FirstTime + min(MaxTime, math.MaxInt64-max(s.summary.FirstTime, 0))
	blocks, now, room := s.blocks, s.summary.LastTime, s.summary.PeakRequested-s.live
	i := 0
	for ; i < len(events); i++ {
		e := &events[i]
		if e.Time < now || e.Time > latest || e.Work != 0 || uint(e.Slot) >= uint(len(blocks)) {
			break
		}
		if block := &blocks[e.Slot]; e.Op == Free && block.state == slots.Allocated {
			block.state, room = slots.Vacant, room+block.size
		} else if e.Op == Alloc && block.state == slots.Vacant && uint64(e.Size-1) < uint64(min(room, units.MaxBytes)) && s.isUsual(e) {
			block.size, block.state, room = e.Size, slots.Allocated, room-e.Size
			s.summary.Allocations++
		} else {
			break
		}
		now = e.Time
	}
	s.summary.Events, s.summary.LastTime, s.live = s.summary.Events+int64(i), now, s.summary.PeakRequested-room
	return events[i:]
}

// isUsual reports whether an allocation succeeded anywhere, with the last one's stream and a stack that is known.
func (s *validator) isUsual(e *Event) bool {
	return !e.Failed && e.Place == Anywhere && e.Stream == s.stream && uint32(e.Stack) <= uint32(s.maxStack)
}

func (s *validator) finish(header *Header) error {
	if int(s.maxStack) > len(header.Stacks) {
		return fmt.Errorf("an event refers to stack %d of %d", s.maxStack, len(header.Stacks))
	}
	s.summary.Slots = len(s.blocks)
	return nil
}

func (s *validator) step(batch *Batch, e *Event) error {
	if err := s.advance(e.Time); err != nil {
		return err
	}
	if e.Work < 0 || int(e.Work) > len(batch.Work) {
		return errors.New("it refers to work that its batch does not have")
	}
	switch e.Op {
	case Alloc:
		return s.alloc(e)
	case Reserve:
		if e.Failed {
			return errors.New("only an alloc can be marked as failed")
		}
		return s.occupy(e, slots.Reserved)
	case Free:
		return s.change(e.Slot, slots.Allocated, slots.Vacant)
	case FreeRequest:
		return s.change(e.Slot, slots.Allocated, slots.Pending)
	case FreeComplete:
		return s.change(e.Slot, slots.Pending, slots.Vacant)
	case Claim:
		s.summary.Allocations++
		return s.change(e.Slot, slots.Reserved, slots.Allocated)
	case Release:
		return s.change(e.Slot, slots.Reserved, slots.Vacant)
	case Compute, Sync, Phase:
		return s.work(e.Op, batch.WorkOf(e))
	case Configure:
		if work := batch.WorkOf(e); work == nil || work.Name == "" {
			return errors.New("it has no settings")
		}
		return nil
	case SegmentAlloc, SegmentFree, SegmentMap, SegmentUnmap, Hole:
		return checkSize(e.Size)
	case EmptyCache:
		return nil
	}
	return errors.New("there is no such operation")
}

func (s *validator) advance(now units.Nanos) error {
	if s.summary.Events == 0 {
		s.summary.FirstTime = now
	} else if now < s.summary.LastTime {
		return fmt.Errorf("time runs backwards, from %d to %d", int64(s.summary.LastTime), int64(now))
	}
	if span := now - s.summary.FirstTime; span < 0 || span > MaxTime {
		return fmt.Errorf("time %d lies too far from the first event's", int64(now))
	}
	s.summary.LastTime = now
	return nil
}

func checkSize(size units.Bytes) error {
	if size <= 0 || size > units.MaxBytes {
		return fmt.Errorf("size %d is not between 1 and %v", int64(size), units.MaxBytes)
	}
	return nil
}

func (s *validator) alloc(e *Event) error {
	if e.Place > Restored {
		return fmt.Errorf("there is no kind of place %d", e.Place)
	}
	if err := s.occupy(e, slots.Allocated); err != nil {
		return err
	}
	if e.Failed {
		s.summary.Failures++
		return s.change(e.Slot, slots.Allocated, slots.Vacant)
	}
	s.summary.Allocations++
	return nil
}

func (s *validator) occupy(e *Event, state slots.State) error {
	// Slots need not come in order, but a far one would make every table by slot as long.
	const slotSlack = 1 << 20
	if e.Slot < 0 || int(e.Slot) > len(s.blocks)+slotSlack {
		return fmt.Errorf("slot %d is not dense", e.Slot)
	}
	if e.Stack < 0 {
		return fmt.Errorf("stack %d is negative", e.Stack)
	}
	if err := checkSize(e.Size); err != nil {
		return err
	}
	if e.Stream != s.stream {
		s.summary.SeveralStreams, s.stream = len(s.blocks) > 0, e.Stream
	}
	block := slots.At(&s.blocks, e.Slot)
	if block.state != slots.Vacant {
		return fmt.Errorf("slot %d is still %v", e.Slot, block.state)
	}
	*block = slotRecord{size: e.Size, state: state}
	if s.live += e.Size; s.live > 2*units.MaxBytes {
		return fmt.Errorf("more than %v is live at once", 2*units.MaxBytes)
	}
	if s.live > s.summary.PeakDemand {
		s.summary.PeakDemand, s.summary.PeakEvent = s.live, s.summary.Events
	}
	if !e.Failed {
		s.summary.PeakRequested = max(s.summary.PeakRequested, s.live)
	}
	s.maxStack = max(s.maxStack, e.Stack)
	return nil
}

func (s *validator) stateOf(slot Slot) slots.State {
	if slot < 0 || int(slot) >= len(s.blocks) {
		return slots.Vacant
	}
	return s.blocks[slot].state
}

func (s *validator) change(slot Slot, from, to slots.State) error {
	if state := s.stateOf(slot); state != from {
		return fmt.Errorf("slot %d is %v, not %v", slot, state, from)
	}
	s.blocks[slot].state = to
	if to == slots.Vacant {
		s.live -= s.blocks[slot].size
	}
	return nil
}

func (s *validator) work(op Op, work *Work) error {
	if op == Compute {
		s.summary.Computes++
		if work == nil {
			return errors.New("it has no work")
		}
	}
	if work == nil {
		return nil
	}
	if work.Operations < 0 || work.Bytes < 0 || work.Bytes > units.MaxBytes || work.Duration < 0 || work.Duration > MaxTime {
		return errors.New("its operations, bytes or duration are out of range")
	}
	if work.Weights < 0 || work.Weights > work.Bytes {
		return errors.New("its weights are out of range: they are part of its bytes")
	}
	if work.Kind > CopyToHost {
		return fmt.Errorf("there is no kind of work %d", work.Kind)
	}
	if !(work.Occupancy >= 0 && work.Occupancy <= 100) {
		return fmt.Errorf("occupancy %v is not a percentage", work.Occupancy)
	}
	for _, slot := range work.Buffers {
		if s.stateOf(slot) == slots.Vacant {
			return fmt.Errorf("it touches slot %d, which is vacant", slot)
		}
	}
	return nil
}
