package trace

import (
	"slices"

	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/units"
)

// explainReleases inserts the empty_cache calls, and derives limits from what remains.
func (h *callHistory) explainReleases() {
	h.findCapacity()
	doubtful := h.judge()
	emptied, pressed := 0, 0
	for i := range h.calls {
		call := &h.calls[i]
		switch {
		case call.cause == eitherCause && doubtful == byCall:
			// A limit that the user gives may yet decide otherwise; see Event.Size.
			h.insertEmptyCache(call, h.tested(call))
			h.deferCompletions(call)
			emptied++
		case call.cause == eitherCause || call.cause == byPressure:
			call.cause = byPressure
			h.deferCompletions(call)
			pressed += min(len(call.releases), 1)
		default:
			h.insertEmptyCache(call, 0)
			emptied++
		}
	}
	h.findLimit()
	h.mendFirstCall()
	if emptied > 0 {
		input.Warnf(&h.header, "A snapshot does not record empty_cache calls; they were inferred from the memory that they released (%d in all).", emptied)
	}
	if recorded := &h.header.Recorded; pressed > 0 && recorded.Capacity == 0 && recorded.Limit == 0 {
		input.Warnf(&h.header, "Releases of memory (%d in all) were taken for the allocator's own, under a limit or capacity that the snapshot does not store. "+
			"A replay has no such pressure unless you give --limit or --capacity; the run reserved up to %v.", pressed, recorded.PeakPoolBytes)
	}
}

// insertEmptyCache adds the calls that explain the releases: one for the default pool, and one for
// each private pool, which the program must have let go of.
func (s *snapshot) insertEmptyCache(call *allocatorCall, pressure units.Bytes) {
	last := call.releases[len(call.releases)-1]
	seen := map[Pool]bool{}
	for _, i := range call.releases {
		if pool := s.regions[s.history.at(i).region].pool; !seen[pool] {
			seen[pool] = true
			s.inserted = append(s.inserted, insertedEvent{
				before: last + 1, event: Event{Op: EmptyCache, Time: units.Nanos(s.history.at(last).time), Pool: pool, Size: pressure},
			})
		}
	}
}

// deferCompletions moves behind a request the frees that it may have waited for after its search
// had failed. Before it, they could turn its retry into a hit. Only releasing everything waits.
func (h *callHistory) deferCompletions(call *allocatorCall) {
	request := h.history.at(call.request)
	if call.leftIdle || call.leftPending || h.regions[request.region].pool != 0 ||
		request.action != actionOOM && !h.exceeded(call) && h.mayBeGarbage(call) {
		return
	}
	// Garbage collection comes before the wait, and would have taken a segment that was idle already.
	waited := h.completedRegions(call)
	collected := h.collects(call) && h.collected &&
		slices.ContainsFunc(call.releases, func(i int) bool { return h.isCollectable(i) && !waited[h.history.at(i).region] })
	for _, i := range call.completions {
		if collected && i < call.releases[0] {
			continue
		}
		e := h.history.at(i)
		h.inserted = append(h.inserted, insertedEvent{
			before: call.request + 1,
			event:  Event{Op: FreeComplete, Time: units.Nanos(request.time), Slot: h.slotOf(e), Stream: h.streams[e.stream]},
		})
		if e.action == actionFree {
			e.action = actionFreeRequested
		} else {
			e.action = actionNone
		}
	}
}

func (s *snapshot) completedRegions(call *allocatorCall) map[int32]bool {
	regions := map[int32]bool{}
	for _, i := range call.completions {
		regions[s.history.at(i).region] = true
	}
	return regions
}
