package trace

import (
	"slices"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/units"
)

// restFinder finds the unsplit rests that sizeOlder cannot, because nothing is ever allocated
// right after their blocks. Such a rest passes for part of the hole that follows it. If a request
// would have fitted that hole best and went elsewhere, the hole was smaller than the request.
type restFinder struct {
	*snapshot
	// doubtful are the live older blocks that may hold more than is known.
	doubtful []*olderBlock
	// starts are the addresses of the live blocks in ordinary large segments, rising.
	starts []units.Address
	ends   []units.Address // by region
}

// findRests gives each doubtful block the least rest that explains the history.
func (s *snapshot) findRests() {
	f := &restFinder{snapshot: s, ends: make([]units.Address, len(s.regions))}
	for _, run := range s.start.runs {
		f.ends[run.region] = run.End()
	}
	for i := range s.older {
		if block := &s.older[i]; s.regions[block.region].isOrdinaryLarge() {
			if f.starts = append(f.starts, block.Address); block.doubtful {
				f.doubtful = append(f.doubtful, block)
			}
		}
	}
	// The budget bounds the time, which would grow with the product of blocks and requests.
	for i, budget := 0, 1<<21; i < s.history.length && len(f.doubtful) > 0 && budget > 0; i++ {
		if e := s.history.at(i); s.regions[e.region].isOrdinaryLarge() {
			f.see(i, e)
			budget -= len(f.doubtful) + len(f.starts)>>8
		}
	}
}

func (f *restFinder) see(i int, e *snapshotEntry) {
	at, live := slices.BinarySearch(f.starts, e.address)
	switch {
	case e.action == actionSegmentAlloc:
		f.ends[e.region] = e.extent().End()
	case e.action == actionAlloc:
		taken := f.holeAt(e.address, e.region)
		if i > 0 && f.history.at(i-1).action == actionSegmentAlloc {
			taken = units.MaxBytes // Any hole would have been better than a new segment.
		}
		f.passOver(e, taken)
		f.starts = slices.Insert(f.starts, at, e.address)
	case live && (e.action == actionFree || e.action == actionFreeCompleted):
		f.starts = slices.Delete(f.starts, at, at+1)
		f.doubtful = slices.DeleteFunc(f.doubtful, func(block *olderBlock) bool { return block.Address == e.address })
	}
}

// passOver shrinks the holes that would have suited a request better than the one that it took.
func (f *restFinder) passOver(request *snapshotEntry, taken units.Bytes) {
	rounded, own := f.rounded(request), &f.regions[request.region]
	for _, block := range f.doubtful {
		if region := &f.regions[block.region]; region.stream != own.stream || region.pool != own.pool {
			continue
		}
		hole := f.holeAt(block.Address.Add(block.Held), block.region)
		held := block.Held + hole - rounded + torchconf.Granule
		if rounded <= hole && hole < taken && held-f.settings.Round(block.Size) <= torchconf.LargestSmall {
			block.Held = held
		}
	}
}

// holeAt returns the distance from an address to the next live block or the end of its segment.
func (f *restFinder) holeAt(address units.Address, region int32) units.Bytes {
	end := f.ends[region]
	if next, _ := slices.BinarySearch(f.starts, address); next < len(f.starts) {
		end = min(end, f.starts[next])
	}
	return end.Sub(address)
}
