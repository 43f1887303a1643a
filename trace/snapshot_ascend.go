package trace

import (
	"slices"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/units"
)

// dropWorkspace leaves out what torch_npu's separate workspace allocator puts in front of the
// history and among the segments.
func (s *snapshot) dropWorkspace() {
	workspaces := map[units.Address]bool{}
	for i := range s.history.length {
		e := s.history.at(i)
		if e.action == actionWorkspace {
			workspaces[e.address] = true
		} else if !workspaces[e.address] {
			break
		}
		e.action = actionNone
	}
	if len(workspaces) > 0 {
		s.settings.ascend = true
		s.final = slices.DeleteFunc(s.final, func(segment finalSegment) bool { return workspaces[segment.Address] })
		input.Warnf(&s.header, "The memory of torch_npu's workspace allocator was left out: it lies outside the caching allocator.")
	}
}

// looksPadded tells Ascend's snapshots from those of early PyTorch 2, which have the same keys.
// There, a small request that is a multiple of the granule takes one granule more.
func (s *snapshot) looksPadded() bool {
	padded, exact := 0, 0
	vote := func(requested, held units.Bytes) {
		if requested%torchconf.Granule == 0 && requested < torchconf.LargestSmall {
			switch held - requested {
			case 0:
				exact++
			case torchconf.Granule:
				padded++
			}
		}
	}
	for _, segment := range s.final {
		for _, block := range segment.blocks {
			vote(block.Size, block.Held)
		}
	}
	// Two blocks that are allocated or freed in turn are live together, and often neighbours.
	var previous *snapshotEntry
	for i := range s.history.length {
		e := s.history.at(i)
		if e.action != actionAlloc && e.action != actionFreeRequested {
			continue
		}
		if previous != nil && previous.action == e.action {
			low, high := previous, e
			if high.address < low.address {
				low, high = high, low
			}
			vote(low.size, high.address.Sub(low.address))
		}
		previous = e
	}
	return padded > exact || s.settings.ascend && exact == 0
}
