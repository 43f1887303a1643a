package snapshot

import (
	"cmp"
	"runtime"
	"slices"

	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// insertedEvent is an event that no entry records.
type insertedEvent struct {
	// before is the entry that it precedes, or the history's length.
	before int
	event  model.Event
	name   string // of the phase that the event begins, or the settings that it applies
}

var opOfAction = [dump.Skip]model.Op{
	dump.Alloc: model.Alloc, dump.OOM: model.Alloc,
	dump.Free: model.Free, dump.FreeRequested: model.FreeRequest, dump.FreeCompleted: model.FreeComplete,
	dump.SegmentAlloc: model.SegmentAlloc, dump.SegmentFree: model.SegmentFree,
	dump.SegmentMap: model.SegmentMap, dump.SegmentUnmap: model.SegmentUnmap, dump.Hole: model.Hole,
}

// collectEvery is a number of entries that make about 100 MB of events.
const collectEvery = 3 << 20

// eventsOf returns a source that makes the events afresh for each walk, so that only the entries
// stay in memory. A walk changes nothing, so several may go on at once.
func eventsOf(h *placedHistory, inserted []insertedEvent) model.Source {
	slices.SortStableFunc(inserted, func(a, b insertedEvent) int {
		return cmp.Or(cmp.Compare(a.before, b.before), cmp.Compare(a.event.Time, b.event.Time))
	})
	return input.Streamed(func(out *input.Batcher) error {
		due := inserted
		for i := 0; i <= h.Len() && !out.Stopped; i++ {
			for ; len(due) > 0 && due[0].before == i; due = due[1:] {
				if next := &due[0]; next.name != "" {
					out.AddWork(next.event, model.Work{Name: next.name})
				} else {
					out.Add(next.event)
				}
			}
			// Used batches would pile up until they take as much memory as the entries. Running Go's
			// collector sooner costs little, since the entries hold no pointers.
			if (i+1)%collectEvery == 0 && h.Len() > 2*collectEvery {
				runtime.GC()
			}
			if i < h.Len() && h.At(i).Action != dump.Skip {
				out.Add(eventOf(h, i))
			}
		}
		return nil
	})
}

func eventOf(h *placedHistory, i int) model.Event {
	e := h.At(i)
	event := model.Event{Op: opOfAction[e.Action], Time: units.Nanos(e.Time), Stream: h.StreamOf(e)}
	switch e.Action {
	case dump.Alloc:
		event.Slot, event.Stack = e.Slot, e.Stack
		event.Address, event.Size, event.Pool = e.Address, e.Size, h.regionOf(e).pool
		event.Place = h.places[i]
	case dump.Hole:
		event.Address, event.Size, event.Pool = e.Address, e.Size, h.regionOf(e).pool
	case dump.OOM: // Its size includes the padding, which a policy will add again.
		event.Slot, event.Stack, event.Failed = e.Slot, e.Stack, true
		event.Size, event.Pool = max(e.Size-h.settings.Padding, 1), h.regionOf(e).pool
	case dump.Free, dump.FreeRequested, dump.FreeCompleted:
		event.Slot = e.Slot
	default:
		event.Address, event.Size = e.Address, e.Size
		if r := h.regionOf(e); r.expandable { // Alignment is the size of a page.
			event.Alignment = uint32(min(h.pageOf(r), 2*units.GiB))
		}
	}
	return event
}
