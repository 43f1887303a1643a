package trace

import (
	"fmt"
	"sort"

	"github.com/allocsim/allocsim/internal/torchconf"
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
	if region.keepsRests() && (rounded >= s.settings.MaxSplit || room-rounded <= torchconf.LargestSmall) {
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
	for _, run := range s.startRuns {
		region := &s.regions[run.region]
		segment := Segment{Address: run.Address, Size: run.Size, Stream: region.stream, Pool: region.pool, Small: region.small}
		if region.expandable {
			segment.Range = region.base
		}
		start.Segments = append(start.Segments, segment)
	}
	if len(start.Segments) > 0 {
		s.warn("The history starts mid-run. Its starting state, %v in %d live blocks and %v reserved, was rebuilt from the final one.",
			live, len(start.Blocks), start.PoolBytes)
	}
}
