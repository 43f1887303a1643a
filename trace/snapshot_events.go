package trace

import (
	"runtime"
	"sort"
	"strings"

	"github.com/allocsim/allocsim/internal/torchconf"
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
func (s *snapshot) emit(out *batcher) error {
	inserted := s.inserted
	for i := 0; i <= s.history.length && !out.stopped; i++ {
		for ; len(inserted) > 0 && inserted[0].before == i; inserted = inserted[1:] {
			if next := &inserted[0]; next.phase != "" {
				out.addWork(next.event, Work{Name: next.phase})
			} else {
				out.add(next.event)
			}
		}
		// Spent batches would pile up until they weigh as much as the entries. Collecting them
		// sooner costs little, since the entries hold no pointers.
		if (i+1)%collectEvery == 0 && s.history.length > 2*collectEvery {
			runtime.GC()
		}
		if i < s.history.length && s.history.at(i).action != actionNone {
			out.add(s.event(s.history.at(i)))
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

// setClock turns the entries' times into nanoseconds since the first. They come from the wall
// clock, which can be set back; the order of the list is the true one.
func (s *snapshot) setClock() {
	const longestGap = int64(1) << 43 // microseconds: about 100 days
	var previous, now int64
	for i := range s.history.length {
		e := s.history.at(i)
		switch gap := e.time - previous; {
		case e.time <= 0:
			e.time = previous
		case !s.timed:
			s.timed, s.origin, s.header.Clock = true, e.time, HostClock
		case gap < 0 && gap > -int64(units.Millisecond/units.Microsecond):
			e.time = previous // Threads read clocks that differ a little.
		case gap < 0 || gap > longestGap || now > int64(maxTime)/2:
			s.oddities.note("The recording's clock jumps, and no time was taken to pass there", "entry", int64(i))
		default:
			now += gap * int64(units.Microsecond)
		}
		previous, e.time = e.time, now
	}
}

// markPhases makes phases of the outermost record_function ranges that begin inside the history.
func (s *snapshot) markPhases(f *snapshotFile, device int) {
	if !s.timed {
		return
	}
	end, previous := s.history.at(s.history.length-1).time/int64(units.Microsecond), int64(0)
	open, depth := "", 0
	for _, annotation := range f.Items(f.Get(f.Root, "external_annotations")) {
		at, _ := f.Int(f.Get(annotation, "time_us"))
		name, begins := f.Text(f.Get(annotation, "name")), f.Text(f.Get(annotation, "stage")) == "START"
		on, _ := f.deviceOf(annotation)
		if at -= s.origin; on != device || at <= 0 || at >= end || name == "" || depth == 0 && !begins || depth > 0 && name != open {
			continue
		}
		previous = max(previous, at)
		time := previous * int64(units.Microsecond)
		phase := insertedEvent{
			before: sort.Search(s.history.length, func(i int) bool { return s.history.at(i).time > time }),
			event:  Event{Op: Phase, Time: units.Nanos(time)},
		}
		if begins {
			open, depth, phase.phase = name, depth+1, strings.ToValidUTF8(name, "\ufffd")
		} else {
			depth--
		}
		if depth == 0 || depth == 1 && begins {
			s.inserted = append(s.inserted, phase)
		}
	}
}
