package trace

import (
	"errors"
	"fmt"
	"math"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/units"
)

// maxTime leaves a simulation room to add its own costs to any recorded span.
const maxTime = units.Nanos(math.MaxInt64 / 4)

type slotState uint8

const (
	slotVacant slotState = iota
	slotAllocated
	slotPending
	slotReserved
)

func (s slotState) String() string {
	return [...]string{"vacant", "allocated", "waiting for its free to complete", "reserved"}[s]
}

type slotRecord struct {
	size  units.Bytes
	state slotState
}

// scan checks what every consumer relies on, so that none has to. Readers report the faults of
// a file themselves, by row or offset; this is the net under them and under hand-made sources.
type scan struct {
	summary  Summary
	blocks   []slotRecord
	live     units.Bytes
	maxStack int32
}

func newScan(header *Header) (*scan, error) {
	s := &scan{summary: Summary{PeakEvent: -1}}
	for i, block := range header.Start.Blocks {
		state := slotAllocated
		if block.Pending {
			state = slotPending
		}
		if err := s.occupy(&Event{Slot: Slot(i), Size: block.Size, Stack: block.Stack}, state); err != nil {
			return nil, fmt.Errorf("starting block %d: %w", i, err)
		}
	}
	s.summary.PeakEvent = -1
	return s, nil
}

func (s *scan) add(batch *Batch) error {
	if batch.IDs != nil && len(batch.IDs) != len(batch.Events) {
		return fmt.Errorf("a batch has %d events and %d ids", len(batch.Events), len(batch.IDs))
	}
	for i := range batch.Events {
		e := &batch.Events[i]
		if err := s.step(batch, e); err != nil {
			return fmt.Errorf("event %d (%v): %w", s.summary.Events, e.Op, err)
		}
		s.summary.Events++
	}
	return nil
}

func (s *scan) finish(header *Header) error {
	if int(s.maxStack) > len(header.Stacks) {
		return fmt.Errorf("an event refers to stack %d of %d", s.maxStack, len(header.Stacks))
	}
	s.summary.Slots = len(s.blocks)
	return nil
}

func (s *scan) step(batch *Batch, e *Event) error {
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
		return s.occupy(e, slotReserved)
	case Free:
		return s.change(e.Slot, slotAllocated, slotVacant)
	case FreeRequest:
		return s.change(e.Slot, slotAllocated, slotPending)
	case FreeComplete:
		return s.change(e.Slot, slotPending, slotVacant)
	case Claim:
		s.summary.Allocations++
		return s.change(e.Slot, slotReserved, slotAllocated)
	case Release:
		return s.change(e.Slot, slotReserved, slotVacant)
	case Compute, Sync, Phase:
		return s.work(e.Op, batch.WorkOf(e))
	case SegmentAlloc, SegmentFree, SegmentMap, SegmentUnmap:
		return checkSize(e.Size)
	case EmptyCache:
		return nil
	}
	return errors.New("there is no such operation")
}

func (s *scan) advance(now units.Nanos) error {
	if s.summary.Events == 0 {
		s.summary.FirstTime = now
	} else if now < s.summary.LastTime {
		return fmt.Errorf("time runs backwards, from %d to %d", int64(s.summary.LastTime), int64(now))
	}
	if span := now - s.summary.FirstTime; span < 0 || span > maxTime {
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

func (s *scan) alloc(e *Event) error {
	if err := s.occupy(e, slotAllocated); err != nil {
		return err
	}
	if e.Failed {
		s.summary.Failures++
		return s.change(e.Slot, slotAllocated, slotVacant)
	}
	s.summary.Allocations++
	return nil
}

func (s *scan) occupy(e *Event, state slotState) error {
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
	block := slots.At(&s.blocks, e.Slot)
	if block.state != slotVacant {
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

func (s *scan) stateOf(slot Slot) slotState {
	if slot < 0 || int(slot) >= len(s.blocks) {
		return slotVacant
	}
	return s.blocks[slot].state
}

func (s *scan) change(slot Slot, from, to slotState) error {
	if state := s.stateOf(slot); state != from {
		return fmt.Errorf("slot %d is %v, not %v", slot, state, from)
	}
	s.blocks[slot].state = to
	if to == slotVacant {
		s.live -= s.blocks[slot].size
	}
	return nil
}

func (s *scan) work(op Op, work *Work) error {
	if op == Compute {
		s.summary.Computes++
		if work == nil {
			return errors.New("it has no work")
		}
	}
	if work == nil {
		return nil
	}
	if work.Operations < 0 || work.Bytes < 0 || work.Bytes > units.MaxBytes || work.Duration < 0 || work.Duration > maxTime {
		return errors.New("its operations, bytes or duration are out of range")
	}
	if work.Kind > CopyToHost {
		return fmt.Errorf("there is no kind of work %d", work.Kind)
	}
	if !(work.Occupancy >= 0 && work.Occupancy <= 100) {
		return fmt.Errorf("occupancy %v is not a percentage", work.Occupancy)
	}
	for _, slot := range work.Buffers {
		if s.stateOf(slot) == slotVacant {
			return fmt.Errorf("it touches slot %d, which is vacant", slot)
		}
	}
	return nil
}
