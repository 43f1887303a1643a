package trace

import (
	"runtime"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/units"
)

// insertedEvent is an event that goes before an entry, or after the last.
type insertedEvent struct {
	before int
	event  Event
	phase  string
}

var snapshotOps = [actionNone + 1]Op{
	actionAlloc: Alloc, actionOOM: Alloc, actionFree: Free, actionFreeRequested: FreeRequest, actionFreeCompleted: FreeComplete,
	actionSegmentAlloc: SegmentAlloc, actionSegmentFree: SegmentFree, actionSegmentMap: SegmentMap, actionSegmentUnmap: SegmentUnmap,
}

// collectEvery is a number of entries that make about 100 MB of events.
const collectEvery = 3 << 20

// emit makes the events. It changes nothing, so walks may go on side by side.
func (s *snapshot) emit(out *input.Batcher) error {
	inserted := s.inserted
	for i := 0; i <= s.history.length && !out.Stopped; i++ {
		for ; len(inserted) > 0 && inserted[0].before == i; inserted = inserted[1:] {
			if next := &inserted[0]; next.phase != "" {
				out.AddWork(next.event, Work{Name: next.phase})
			} else {
				out.Add(next.event)
			}
		}
		// Spent batches would pile up until they weigh as much as the entries. Collecting them
		// sooner costs little, since the entries hold no pointers.
		if (i+1)%collectEvery == 0 && s.history.length > 2*collectEvery {
			runtime.GC()
		}
		if i < s.history.length && s.history.at(i).action != actionNone {
			out.Add(s.event(s.history.at(i)))
		}
	}
	return nil
}

func (s *snapshot) event(e *snapshotEntry) Event {
	event := Event{Op: snapshotOps[e.action], Time: units.Nanos(e.time), Stream: s.streams[e.stream]}
	switch e.action {
	case actionAlloc:
		event.Slot, event.Stack = s.slotOf(e), e.stack
		event.Address, event.Size, event.Pool = e.address, e.size, s.regions[e.region].pool
	case actionOOM: // Its size is rounded already, so the padding must not be added again.
		event.Slot, event.Stack, event.Failed = s.slotOf(e), e.stack, true
		event.Size, event.Pool = max(e.size-s.settings.Padding, 1), s.regions[e.region].pool
	case actionFree, actionFreeRequested, actionFreeCompleted:
		event.Slot = s.slotOf(e)
	default:
		event.Address, event.Size = e.address, e.size
		if region := &s.regions[e.region]; region.expandable {
			event.Alignment = s.pageOf(region)
		}
	}
	return event
}

func (s *snapshot) pageOf(region *snapshotRegion) uint32 {
	if region.small {
		return uint32(torchconf.SmallSegment)
	}
	return uint32(min(s.settings.LargeSegment.RoundUp(torchconf.SmallSegment), 2*units.GiB))
}
