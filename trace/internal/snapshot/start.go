package snapshot

import (
	"slices"

	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// startAtWholeRequest deals with a history that begins in the middle of a request, since a policy
// can only replay whole ones. It takes segments out of start, and returns any event to insert.
func startAtWholeRequest(h *placedHistory, episodes []episode, start *spanSet, initial []initialBlock) []insertedEvent {
	if h.Len() == 0 {
		return nil
	}
	switch first := h.At(0); {
	case first.Action == dump.Alloc:
		return restoreSegmentAlloc(h, first, start, initial)
	case first.IsRelease() && episodes[0].cause == byPressure && (episodes[0].fitsGC || episodes[0].fitsOversize):
		// Which segments these steps release depends on those that they have released already,
		// and those entries are lost. So the replay starts after the releases.
		for i := 0; i < h.Len() && h.At(i).IsRelease(); i++ {
			start.remove(h.At(i).Extent())
			h.At(i).Action = dump.Skip
		}
	}
	return nil
}

// restoreSegmentAlloc looks at the segment of the history's first request. If the allocator would
// not have used it from its cache, then it was new, and the history lost its segment_alloc entry.
func restoreSegmentAlloc(h *placedHistory, request *dump.Entry, start *spanSet, initial []initialBlock) []insertedEvent {
	rounded := roundedSize(h.settings, request)
	segment := units.Extent{Address: request.Address, Size: h.settings.Segment(rounded)}
	inside := func(block initialBlock) bool { return block.region == request.Region }
	if h.regionOf(request).expandable || h.settings.Serves(segment.Size, rounded) ||
		start.holding(request.Extent()).Extent != segment || slices.ContainsFunc(initial, inside) {
		return nil
	}
	start.remove(segment)
	return []insertedEvent{{event: model.Event{Op: model.SegmentAlloc, Stream: h.StreamOf(request), Address: segment.Address, Size: segment.Size}}}
}

// describeStart returns the state before the first entry, and warns of what is uncertain in it.
func describeStart(h *placedHistory, held *spanSet, initial []initialBlock, final []dump.Segment, warn warnFunc) model.Start {
	start, live := model.Start{PoolBytes: held.total}, units.Bytes(0)
	for _, block := range initial {
		block.Pool = h.regions[block.region].pool
		start.Blocks, live = append(start.Blocks, block.Block), live+block.Size
	}
	for _, s := range held.spans {
		r := &h.regions[s.region]
		segment := model.Segment{Address: s.Address, Size: s.Size, Stream: r.stream, Pool: r.pool, Small: r.small}
		if r.expandable {
			segment.Range = r.base
		}
		start.Segments = append(start.Segments, segment)
	}
	if len(start.Segments) == 0 {
		return start
	}
	if h.Len() == 0 {
		warn("The snapshot has no history, only the state when it was taken: %v in %d live blocks and %v reserved.", live, len(start.Blocks), start.PoolBytes)
		return start
	}
	warn("The history starts mid-run. Its starting state, %v in %d live blocks and %v reserved, was rebuilt from the final one.",
		live, len(start.Blocks), start.PoolBytes)
	if h.settings.GCThreshold > 0 {
		warn("The snapshot does not store how long those segments had been idle, so garbage collection may pick others in a replay.")
	}
	if slices.ContainsFunc(final, func(s dump.Segment) bool { return s.OldFormat }) {
		warn("PyTorch before 2.1 does not record the frees of blocks older than the recording. If it was started late, " +
			"those blocks are missing, so verify diverges and footprints are too low.")
	}
	return start
}

// discardLayout deals with a layout that has a conflict. It drops the starting segments, and returns
// the initial blocks without their places. If most blocks lie outside the segments, those are from
// some other run: then nothing is kept, and the frees of initial blocks are left out of the history.
func discardLayout(history *dump.History, l *layout, initial []initialBlock, warn warnFunc) []initialBlock {
	l.start.spans = nil
	if l.outside <= l.allocations/2 {
		warn("The history and the segments do not agree (%s), as when skip_actions is set or another thread allocates during the dump. "+
			"Only the live blocks were taken from the snapshot, not their layout.", l.conflict)
		for i := range initial {
			initial[i].Held, initial[i].region = 0, 0
		}
		return initial
	}
	warn("The history's blocks lie outside the snapshot's segments, so the segments were ignored and the history is replayed from empty.")
	for _, e := range history.All() {
		if e.Slot -= model.Slot(len(initial)); e.Slot < 0 {
			e.Action = dump.Skip
		}
	}
	l.start.total, l.peak = 0, 0
	return nil
}
