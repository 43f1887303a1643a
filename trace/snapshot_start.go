package trace

import (
	"fmt"
	"slices"
	"sort"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/units"
)

// sizeOlder finds what was held for the older blocks that are gone by the end, of which the file
// has only the requested size. It returns what does not add up, if anything.
//
// A block holds its rounded size, unless it lies in an ordinary large segment and the rest was
// too small to be split off. That rest ends at the next block, older or allocated beside it.
func (s *snapshot) sizeOlder(start *heldRuns) (fault string) {
	if len(s.older) == 0 {
		return ""
	}
	bounds := make([]units.Address, len(s.older))
	for i, block := range s.older {
		bounds[i] = start.runs[start.after(block.Address)].End()
		if i+1 < len(s.older) {
			bounds[i] = min(bounds[i], s.older[i+1].Address)
		}
	}
	for i := range s.history.length {
		if e := s.history.at(i); e.action == actionAlloc {
			below := sort.Search(len(s.older), func(j int) bool { return s.older[j].Address > e.address }) - 1
			if below >= 0 && s.older[below].gone > i {
				bounds[below] = min(bounds[below], e.address)
			}
		}
	}
	for i := range s.older {
		block := &s.older[i]
		room := bounds[i].Sub(block.Address)
		if block.Held == 0 {
			block.Held = s.inferHeld(block, room)
			block.doubtful = block.Held < room
		}
		if block.Held > room || block.Held < block.Size {
			return fmt.Sprintf("the block at %v overlaps another", block.Address)
		}
	}
	return ""
}

func (s *snapshot) inferHeld(block *olderBlock, room units.Bytes) units.Bytes {
	rounded, region := s.settings.Round(block.Size), &s.regions[block.region]
	if region.isOrdinaryLarge() && (rounded >= s.settings.MaxSplit || room-rounded <= torchconf.LargestSmall) {
		return room
	}
	return min(rounded, room)
}

// describeStart fills the header's starting state.
func (s *snapshot) describeStart() {
	start := &s.header.Start
	live := units.Bytes(0)
	for _, block := range s.older {
		block.Pool = s.regions[block.region].pool
		start.Blocks, live = append(start.Blocks, block.Block), live+block.Size
	}
	for _, run := range s.start.runs {
		region := &s.regions[run.region]
		segment := Segment{Address: run.Address, Size: run.Size, Stream: region.stream, Pool: region.pool, Small: region.small}
		if region.expandable {
			segment.Range = region.base
		}
		start.Segments = append(start.Segments, segment)
	}
	if len(start.Segments) == 0 {
		return
	}
	input.Warnf(&s.header, "The history starts mid-run. Its starting state, %v in %d live blocks and %v reserved, was rebuilt from the final one.",
		live, len(start.Blocks), start.PoolBytes)
	if s.settings.gcThreshold > 0 {
		input.Warnf(&s.header, "The snapshot does not store how long those segments had been idle, so garbage collection may pick others in a replay.")
	}
	if s.history.length > 0 && slices.ContainsFunc(s.final, func(f finalSegment) bool { return f.early }) {
		input.Warnf(&s.header, "PyTorch before 2.1 does not record the frees of blocks older than the recording. If it was started late, "+
			"those blocks are missing, so verify diverges and footprints are too low.")
	}
}

// mendFirstCall deals with a history that begins inside a request, which a model can only run whole.
func (h *callHistory) mendFirstCall() {
	if h.history.length == 0 {
		return
	}
	if first := h.history.at(0); first.action == actionAlloc {
		h.regrowFor(first)
	} else if first.releases() && h.releasesSelectively(&h.calls[0]) {
		h.skipFirstReleases()
	}
	h.header.Start.PoolBytes = h.start.total
}

func (h *callHistory) releasesSelectively(call *allocatorCall) bool {
	return call.cause == byPressure && (h.mayBeGarbage(call) || h.mayBeOversize(call))
}

// regrowFor takes a request's segment out of the start if the cache could not have served it from
// there: the entry that made the segment is the last one lost.
func (s *snapshot) regrowFor(request *snapshotEntry) {
	rounded := s.rounded(request)
	segment := units.Extent{Address: request.address, Size: s.settings.Segment(rounded)}
	inside := func(block olderBlock) bool { return block.region == request.region }
	if s.regions[request.region].expandable || s.settings.Serves(segment.Size, rounded) ||
		s.start.holding(request.extent()).Extent != segment || slices.ContainsFunc(s.older, inside) {
		return
	}
	s.start.remove(segment)
	grown := Event{Op: SegmentAlloc, Stream: s.streams[request.stream], Address: segment.Address, Size: segment.Size}
	s.inserted = append(s.inserted, insertedEvent{event: grown})
}

// skipFirstReleases starts the replay after the releases with which the history begins. Which
// segments a request gives back depends on those that it has given back already, and they are lost.
func (s *snapshot) skipFirstReleases() {
	for i := 0; i < s.history.length && s.history.at(i).releases(); i++ {
		e := s.history.at(i)
		s.start.remove(e.extent())
		e.action = actionNone
	}
}
