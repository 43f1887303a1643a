package snapshot

import (
	"fmt"
	"slices"
	"sort"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// In an ordinary large segment, PyTorch does not split off a remainder of 1 MiB or less. The block
// keeps it, as slack beyond its rounded size. Entries record only the requested size, so the slack
// of an initial block that is freed during the history has to be inferred.

// sizeInitialBlocks sets the Held of those blocks from the room up to the next block, initial or
// allocated beside them later. It returns a conflict, if some block does not fit its room.
func sizeInitialBlocks(h *placedHistory, start *spanSet, initial []initialBlock) (conflict string) {
	if len(initial) == 0 {
		return ""
	}
	ends := make([]units.Address, len(initial))
	for i, block := range initial {
		ends[i] = start.spans[start.after(block.Address)].End()
		if i+1 < len(initial) {
			ends[i] = min(ends[i], initial[i+1].Address)
		}
	}
	for i, e := range h.All() {
		if e.Action == dump.Alloc {
			below := sort.Search(len(initial), func(j int) bool { return initial[j].Address > e.Address }) - 1
			if below >= 0 && initial[below].lastEntry > i {
				ends[below] = min(ends[below], e.Address)
			}
		}
	}
	for i := range initial {
		block := &initial[i]
		room, rounded := ends[i].Sub(block.Address), h.settings.Round(block.Size)
		switch {
		case block.Held != 0: // The final segments gave it.
		case h.regions[block.region].isOrdinaryLarge() && (rounded >= h.settings.MaxSplit || room-rounded <= torchconf.LargestSmall):
			block.Held = room
		default:
			block.Held, block.mayHideSlack = min(rounded, room), rounded < room
		}
		if block.Held > room || block.Held < block.Size {
			return fmt.Sprintf("the block at %v overlaps another", block.Address)
		}
	}
	return ""
}

type slackFinder struct {
	*placedHistory
	// candidates are the live initial blocks that may hide slack.
	candidates []*initialBlock
	liveStarts
}

// findHiddenSlack deals with initial blocks that are followed by a free block which is never used.
// Their slack looks like a part of that free block. But the allocator takes the smallest free
// block that fits, so if a request passed this one over, it was too small, and the difference
// was slack. Each block's Held is raised by the least that explains the history.
func findHiddenSlack(h *placedHistory, start *spanSet, initial []initialBlock) {
	f := &slackFinder{placedHistory: h, liveStarts: liveStarts{ends: ordinaryEnds(h, start)}}
	for i := range initial {
		if block := &initial[i]; h.regions[block.region].isOrdinaryLarge() {
			if f.starts = append(f.starts, block.Address); block.mayHideSlack {
				f.candidates = append(f.candidates, block)
			}
		}
	}
	// The budget bounds the time, which would grow with the product of blocks and requests.
	for i, budget := 0, 1<<21; i < h.Len() && len(f.candidates) > 0 && budget > 0; i++ {
		if e := h.At(i); h.regionOf(e).isOrdinaryLarge() {
			f.follow(i, e)
			budget -= len(f.candidates) + len(f.starts)>>8
		}
	}
}

func (f *slackFinder) follow(i int, e *dump.Entry) {
	switch e.Action {
	case dump.Alloc:
		chosen := f.freeAt(e.Address, e.Region)
		if i > 0 && f.At(i-1).Action == dump.SegmentAlloc {
			chosen = units.MaxBytes // Any free block would have been preferred to a new segment.
		}
		if f.places[i] != model.Restored {
			f.shrinkBetterFits(e, chosen)
		}
		f.add(e.Address)
	case dump.Free, dump.FreeCompleted:
		f.remove(e.Address)
		f.candidates = slices.DeleteFunc(f.candidates, func(block *initialBlock) bool { return block.Address == e.Address })
	}
}

// shrinkBetterFits adds slack wherever a free block seems to fit a request better than the chosen one.
func (f *slackFinder) shrinkBetterFits(request *dump.Entry, chosen units.Bytes) {
	rounded, own := roundedSize(f.settings, request), f.regionOf(request)
	for _, block := range f.candidates {
		if r := &f.regions[block.region]; r.stream != own.stream || r.pool != own.pool {
			continue
		}
		free := f.freeAt(block.Address.Add(block.Held), block.region)
		held := block.Held + free - rounded + torchconf.Granule
		if rounded <= free && free < chosen && held-f.settings.Round(block.Size) <= torchconf.LargestSmall {
			block.Held = held
		}
	}
}

// liveStarts measures the free blocks of ordinary segments.
type liveStarts struct {
	// starts are the addresses of the live blocks, rising.
	starts []units.Address
	ends   []units.Address // by region
}

// ordinaryEnds returns where each ordinary segment ends, by region.
func ordinaryEnds(h *placedHistory, start *spanSet) []units.Address {
	ends := make([]units.Address, len(h.regions))
	for _, s := range start.spans {
		ends[s.region] = s.End()
	}
	for _, e := range h.All() {
		if e.Action == dump.SegmentAlloc {
			ends[e.Region] = e.Extent().End()
		}
	}
	return ends
}

func (l *liveStarts) add(address units.Address) {
	at, _ := slices.BinarySearch(l.starts, address)
	l.starts = slices.Insert(l.starts, at, address)
}

func (l *liveStarts) remove(address units.Address) {
	if at, live := slices.BinarySearch(l.starts, address); live {
		l.starts = slices.Delete(l.starts, at, at+1)
	}
}

// freeAt returns the distance from an address to the next live block or the end of its segment.
func (l *liveStarts) freeAt(address units.Address, region int32) units.Bytes {
	end := l.ends[region]
	if next, _ := slices.BinarySearch(l.starts, address); next < len(l.starts) {
		end = min(end, l.starts[next])
	}
	return end.Sub(address)
}
