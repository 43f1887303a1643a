package snapshot

import (
	"cmp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Twice, PyTorch puts blocks where they are told to go, and logs the free space around them as
// allocations that are freed at once. Those are holes, and no requests of the program's.
//
//   - CUDA graph trees restore a checkpoint of their pool. Every live block of the pool is freed.
//     Then each segment that the checkpoint had is tiled from its base, and its holes are freed.
//   - An allocation at an address has the part of the free block before it as a hole.
//
// Entries are read this way only if a stack says so or ordinary requests cannot have made them.

// placeFinder follows the history, with what it takes to recognise both.
type placeFinder struct {
	*placedHistory
	stacks [][]model.Frame
	uses   []regionUse // by region
	// regionsOf are the regions that each private pool holds, oldest first, and blocksIn its live blocks.
	regionsOf map[model.Pool][]int32
	blocksIn  map[model.Pool]int
	// requestsAt are the entries of the ordinary requests in private pools, by address.
	requestsAt map[units.Address][]int
}

// findPlacedBlocks marks the holes, and fills in h.places.
func findPlacedBlocks(h *placedHistory, start *spanSet, initial []initialBlock, stacks [][]model.Frame, warn warnFunc) {
	f := &placeFinder{
		placedHistory: h, stacks: stacks, uses: make([]regionUse, len(h.regions)),
		regionsOf: map[model.Pool][]int32{}, blocksIn: map[model.Pool]int{}, requestsAt: map[units.Address][]int{},
	}
	h.places = map[int]model.Place{}
	for _, s := range start.spans {
		f.resize(s.region, s.Size)
	}
	for _, block := range initial {
		f.count(block.region, 1)
	}
	restores, addressed := 0, 0
	for i, e := range h.All() {
		switch {
		case e.Action != dump.Alloc || h.places[i] != model.Anywhere:
		case f.restoresCheckpoint(i):
			restores++
		case f.allocatesAtAddress(i):
			addressed++
		case h.regionOf(e).pool != 0:
			f.requestsAt[e.Address] = append(f.requestsAt[e.Address], i)
		}
		f.follow(e)
	}
	const meaning = " PyTorch's allocator puts such blocks back where they were; any other policy places them anew."
	if restores > 0 {
		warn("The job restores checkpoints of a private pool (%d in all), as torch.compile's CUDA graph trees do."+meaning, restores)
	}
	if addressed > 0 {
		warn("The job allocates blocks at given addresses (%d in all)."+meaning, addressed)
	}
}

func (f *placeFinder) follow(e *dump.Entry) {
	switch e.Action {
	case dump.Alloc:
		f.count(e.Region, 1)
	case dump.Free, dump.FreeCompleted:
		f.count(e.Region, -1)
	case dump.SegmentAlloc, dump.SegmentMap:
		f.resize(e.Region, e.Size)
	case dump.SegmentFree, dump.SegmentUnmap:
		f.resize(e.Region, -e.Size)
	}
}

func (f *placeFinder) count(region int32, change int) {
	if pool := f.regions[region].pool; pool != 0 {
		f.blocksIn[pool] += change
	}
}

func (f *placeFinder) resize(region int32, change units.Bytes) {
	pool, use := f.regions[region].pool, &f.uses[region]
	if pool == 0 {
		return
	}
	if use.held == 0 {
		f.regionsOf[pool] = append(f.regionsOf[pool], region)
	}
	if use.held += change; use.held == 0 {
		f.regionsOf[pool] = slices.DeleteFunc(f.regionsOf[pool], func(other int32) bool { return other == region })
	}
}

// next returns the index of the first entry after i that makes an event, or the history's length.
func (f *placeFinder) next(i int) int {
	for i++; i < f.Len() && f.At(i).Action == dump.Skip; {
		i++
	}
	return i
}

// continues reports whether entry i has this action and address, and the stack of entry first.
// A free may have no stack, or that of its block.
func (f *placeFinder) continues(first, i int, action dump.Action, address units.Address) bool {
	return i < f.Len() && f.At(i).Action == action && f.At(i).Address == address && f.At(i).Region == f.At(first).Region &&
		(f.At(i).Stack == f.At(first).Stack || action == dump.Free && f.At(i).Stack == 0)
}

// inWrongClass reports whether a block lies in a segment that no request of its size is sent to.
func (f *placeFinder) inWrongClass(e *dump.Entry) bool {
	return isSmall(f.settings.Round(e.Size)) != f.regionOf(e).small
}

func (f *placeFinder) allocatesAtAddress(i int) bool {
	hole := f.At(i)
	if !f.inWrongClass(hole) || hole.Size%torchconf.Granule != 0 {
		return false
	}
	block := f.next(i)
	if !f.continues(i, block, dump.Alloc, hole.Extent().End()) || !f.continues(i, f.next(block), dump.Free, hole.Address) {
		return false
	}
	hole.Action, f.At(f.next(block)).Action, f.places[block] = dump.Hole, dump.Skip, model.Restored
	// The address is nearly always that of a recent block of the same size, whose storage was given up.
	const lookBack = 1 << 16
	for j, e := i-1, f.At(block); j >= max(i-lookBack, 0); j-- {
		if earlier := f.At(j); earlier.Action == dump.Alloc && earlier.Extent() == e.Extent() {
			f.places[j] = cmp.Or(f.places[j], model.Saved)
			break
		}
	}
	return true
}

// tile is a block of a restored segment. Its fields are indexes of entries.
type tile struct {
	alloc int
	// free is 0 unless the tile is a hole. origin is the request that made the block, or -1.
	free, origin int
}

// restoresCheckpoint reports whether a restore begins at entry i, and if so marks its entries.
func (f *placeFinder) restoresCheckpoint(i int) bool {
	first := f.At(i)
	pool := f.regionOf(first).pool
	if pool == 0 || f.blocksIn[pool] > 0 {
		return false
	}
	// A checkpoint has the segments that its pool had then, which are the oldest that it has now.
	var tiles, whole []tile
	untiled := slices.Clone(f.regionsOf[pool])
	newest := int32(0)
	for at := i; at < f.Len() && f.At(at).Stack == first.Stack && slices.Contains(untiled, f.At(at).Region); {
		region := f.At(at).Region
		segment, end := f.tileSegment(at)
		if segment == nil {
			break
		}
		tiles, at, newest = append(tiles, segment...), end, max(newest, region)
		untiled = slices.DeleteFunc(untiled, func(other int32) bool { return other == region })
		if len(untiled) == 0 || untiled[0] > newest || f.regions[newest].initial { // The age of initial segments is unknown.
			whole = tiles
		}
	}
	inCheckpoint := func(frame model.Frame) bool {
		return strings.HasPrefix(frame.Function, "apply_checkpoint_execution_state") || strings.Contains(frame.Function, "setCheckpointPoolState")
	}
	named := first.Stack != 0 && slices.ContainsFunc(f.stacks[first.Stack-1], inCheckpoint)
	if whole == nil || !named && f.fitsBest(pool, whole) {
		return false
	}
	for _, t := range whole {
		e := f.At(t.alloc)
		if t.free != 0 {
			e.Action, f.At(t.free).Action = dump.Hole, dump.Skip
			continue
		}
		if f.places[t.alloc] = model.Restored; t.origin >= 0 {
			f.places[t.origin], e.Size, e.Stack = model.Saved, f.At(t.origin).Size, f.At(t.origin).Stack
		}
	}
	return true
}

// tileSegment returns the tiles of the segment that entry i begins to restore, if it does, and the next entry.
func (f *placeFinder) tileSegment(i int) (tiles []tile, end int) {
	r, held := f.regionOf(f.At(i)), f.uses[f.At(i).Region].held
	covered, complete := units.Bytes(0), 0
	for at := i; f.continues(i, at, dump.Alloc, r.base.Add(covered)) && f.At(at).Size%torchconf.Granule == 0; at = f.next(at) {
		tiles, covered = append(tiles, tile{alloc: at}), covered+f.At(at).Size
		// An expandable segment may have grown since the checkpoint.
		if covered == held || r.expandable && covered%f.pageOf(r) == 0 {
			complete, end = len(tiles), f.next(at)
		}
	}
	for n := range tiles[:complete] {
		t := &tiles[n]
		afterHole := n > 0 && tiles[n-1].free != 0 // Two holes in a row would have been one.
		if !afterHole && f.continues(i, end, dump.Free, f.At(t.alloc).Address) {
			t.free, end = end, f.next(end)
		} else if t.origin = f.originOf(f.At(t.alloc)); t.origin < 0 && !r.initial {
			return nil, 0
		}
	}
	if complete == 0 {
		return nil, 0
	}
	return tiles[:complete], end
}

// originOf returns the latest request that can have made a restored block, or -1. The block's
// entry has its whole size, with any slack.
func (f *placeFinder) originOf(block *dump.Entry) int {
	const lookBack = 1 << 10
	requests, withSlack := f.requestsAt[block.Address], -1
	for _, i := range slices.Backward(requests[max(len(requests)-lookBack, 0):]) {
		rounded := f.settings.Round(f.At(i).Size)
		switch slack := block.Size - rounded; {
		case f.At(i).Region != block.Region || slack < 0:
		case slack == 0:
			return i
		case f.regionOf(block).isOrdinaryLarge() && (slack <= torchconf.LargestSmall || rounded >= f.settings.MaxSplit):
			withSlack = max(withSlack, i)
		}
	}
	return withSlack
}

// fitsBest reports whether ordinary requests to the empty pool would have been put where the tiles are.
func (f *placeFinder) fitsBest(pool model.Pool, tiles []tile) bool {
	free := make([]span, 0, len(f.regionsOf[pool]))
	for _, region := range f.regionsOf[pool] {
		free = append(free, span{Extent: units.Extent{Address: f.regions[region].base, Size: f.uses[region].held}, region: region})
	}
	for _, t := range tiles {
		e := f.At(t.alloc)
		r := f.regionOf(e)
		room := r.base.Add(f.uses[e.Region].held).Sub(e.Address)
		free = slices.DeleteFunc(free, func(s span) bool { return s.Address == e.Address })
		fitsBetter := func(s span) bool {
			other := &f.regions[s.region]
			// Releases whose entries name their pool may break ties by age.
			winsTie := s.Address < e.Address && (!e.HasPool || s.region < e.Region)
			return s.region != e.Region && other.small == r.small && other.stream == r.stream && s.Size >= e.Size && (s.Size < room || s.Size == room && winsTie)
		}
		if f.inWrongClass(e) || !f.settings.Serves(room, e.Size) || slices.ContainsFunc(free, fitsBetter) {
			return false
		}
		if t.free != 0 {
			free = append(free, span{Extent: e.Extent(), region: e.Region})
		}
	}
	return true
}
