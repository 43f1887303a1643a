package trace

import (
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/units"
)

// snapshotRegion is one life of a segment, or of an expandable range. An address that is released
// and comes back belongs to a new region. Region 0 stands for an unknown one.
type snapshotRegion struct {
	base   units.Address
	held   units.Bytes // at the point that a pass has reached
	stream Stream
	pool   Pool
	stack  int32 // of the request that it was made for
	// older says that it was there before the first entry.
	older, expandable bool
	small, classKnown bool
	// poolKnown says that the file gives the pool: it survives to the end, or entries have pool ids.
	poolKnown bool
}

// isOrdinaryLarge reports whether the region is a segment of the large pool. Only those are collected
// as garbage, and only there can a block hold more than its rounded size.
func (r *snapshotRegion) isOrdinaryLarge() bool { return !r.small && !r.expandable }

// layoutFollower tracks the held memory through the history.
type layoutFollower struct {
	*snapshot
	held heldRuns
	// ranges are the expandable regions that have something mapped.
	ranges       []int32
	regionOfSlot []int32
	// span is less than the length of a range, so addresses further apart lie in different ranges.
	span units.Bytes
	// fault is the first thing that does not add up, and strays counts the blocks outside all segments.
	fault               string
	allocations, strays int
}

// followLayout rebuilds the starting segments by undoing the history, then goes forward to place
// every block in its region. It reports whether the history and the final state agree.
func (s *snapshot) followLayout() bool {
	l := &layoutFollower{snapshot: s}
	s.regions = []snapshotRegion{{poolKnown: true}}
	l.rewind()
	l.joinRanges()
	start := heldRuns{runs: slices.Clone(l.held.runs), total: l.held.total}
	l.placeOlder()
	recorded := &s.header.Recorded
	recorded.Addresses, recorded.PeakPoolBytes = true, start.total
	for i := range s.history.length {
		l.follow(i, s.history.at(i))
		recorded.PeakPoolBytes = max(recorded.PeakPoolBytes, l.held.total)
	}
	l.adoptFinalPools()
	if l.fault == "" {
		l.fault = s.sizeOlder(&start)
	}
	s.header.Start.PoolBytes = start.total
	if l.fault != "" {
		l.giveUp()
		return false
	}
	recorded.Segments, s.start = true, start
	return true
}

func (l *layoutFollower) note(format string, args ...any) {
	if l.fault == "" {
		l.fault = fmt.Sprintf(format, args...)
	}
}

func (l *layoutFollower) newRegion(region snapshotRegion) int32 {
	l.regions = append(l.regions, region)
	return int32(len(l.regions) - 1)
}

// regionOf returns what a segment's entry tells of its region, before follow has been through it.
func (l *layoutFollower) regionOf(e *snapshotEntry) snapshotRegion {
	expandable := e.action == actionSegmentMap || e.action == actionSegmentUnmap
	small := e.size == torchconf.SmallSegment || expandable && e.size%l.settings.LargeSegment != 0
	return snapshotRegion{
		base: e.address, stream: l.streams[e.stream], stack: e.stack, expandable: expandable, small: small, classKnown: small || !expandable,
		pool: Pool(e.region), poolKnown: e.hasPool,
	}
}

// rewind leaves in held the memory from before the first entry, each piece as a region of its own.
func (l *layoutFollower) rewind() {
	for _, f := range l.final {
		region := l.newRegion(snapshotRegion{
			base: f.Address, stream: f.stream, pool: f.pool, expandable: f.expandable, small: f.small, classKnown: true, poolKnown: true,
		})
		if !l.held.add(heldRun{Extent: f.Extent, region: region}) {
			l.note("the final segment at %v overlaps another, or is one too many", f.Address)
		}
	}
	peak := l.held.total
	for i := l.history.length - 1; i >= 0; i-- {
		switch e := l.history.at(i); e.action {
		case actionSegmentAlloc, actionSegmentMap:
			// It may be missing: the segments and the history are copied under separate locks.
			l.held.remove(e.extent())
		case actionSegmentFree, actionSegmentUnmap:
			if !l.held.add(heldRun{Extent: e.extent(), region: l.newRegion(l.regionOf(e))}) {
				l.note("entry %d releases memory at %v that is still held afterwards", i, e.address)
			}
			peak = max(peak, l.held.total)
		}
	}
	const smallestRange = 12 * units.GiB
	l.span = max(peak+peak/8, smallestRange)
}

// joinRanges makes one region of the starting runs that lie in one expandable range, and drops
// the regions that are not part of the start.
func (l *layoutFollower) joinRanges() {
	pieces, runs := l.regions, l.held.runs
	l.regions, l.held = slices.Clone(pieces[:1]), heldRuns{}
	for i, run := range runs {
		piece, last := pieces[run.region], &l.regions[len(l.regions)-1]
		if i == 0 || !piece.expandable || !last.admits(&piece) || run.Address.Sub(runs[i-1].End()) >= l.span {
			piece.base, piece.older = run.Address, true
			if region := l.newRegion(piece); piece.expandable {
				l.ranges = append(l.ranges, region)
			}
		} else {
			last.learn(&piece)
		}
		run.region = int32(len(l.regions) - 1)
		l.regions[run.region].held += run.Size
		l.held.add(run)
	}
}

// admits reports whether other may be a part of this range, for all that is known of both.
func (r *snapshotRegion) admits(other *snapshotRegion) bool {
	return r.expandable && r.stream == other.stream &&
		(!r.classKnown || !other.classKnown || r.small == other.small) && (!r.poolKnown || !other.poolKnown || r.pool == other.pool)
}

func (r *snapshotRegion) learn(part *snapshotRegion) {
	if part.classKnown && !r.classKnown {
		r.small, r.classKnown = part.small, true
	}
	if part.poolKnown {
		r.pool, r.poolKnown = part.pool, true
	}
}

func (l *layoutFollower) placeOlder() {
	for i := range l.older {
		block := &l.older[i]
		block.region = l.place(units.Extent{Address: block.Address, Size: block.Size})
		*slots.At(&l.regionOfSlot, Slot(i)) = block.region
	}
}

// place returns the region of a block, which also shows the region's size class.
func (l *layoutFollower) place(block units.Extent) int32 {
	run := l.held.holding(block)
	if run == nil {
		l.note("the block at %v lies outside the segments", block.Address)
		return 0
	}
	if region := &l.regions[run.region]; !region.classKnown {
		region.small, region.classKnown = l.settings.Round(block.Size) <= torchconf.LargestSmall, true
	}
	return run.region
}

func (l *layoutFollower) follow(i int, e *snapshotEntry) {
	pool, region := Pool(e.region), int32(0)
	switch e.action {
	case actionAlloc:
		l.allocations++
		if region = l.place(e.extent()); region == 0 {
			l.strays++
		}
		*slots.At(&l.regionOfSlot, l.slotOf(e)) = region
	case actionFree, actionFreeRequested, actionFreeCompleted:
		region = l.regionOfSlot[l.slotOf(e)]
	case actionSegmentAlloc, actionSegmentMap:
		region = l.grow(i, e)
	case actionSegmentFree, actionSegmentUnmap:
		region = l.shrink(i, e)
	case actionOOM:
		region = l.newRegion(snapshotRegion{stream: l.streams[e.stream]}) // for its pool alone
	}
	if e.region = region; e.hasPool && region != 0 {
		l.regions[region].pool, l.regions[region].poolKnown = pool, true
	}
}

func (l *layoutFollower) grow(i int, e *snapshotEntry) int32 {
	piece, region := l.regionOf(e), int32(0)
	if piece.expandable {
		if request := l.requestAfter(i); request != nil {
			piece.small, piece.classKnown = l.rounded(request) <= torchconf.LargestSmall, true
		}
		region = l.rangeOf(&piece)
	}
	if region == 0 {
		if region = l.newRegion(piece); piece.expandable {
			l.ranges = append(l.ranges, region)
		}
	}
	grown := &l.regions[region]
	grown.base, grown.held = min(grown.base, e.address), grown.held+e.size
	if !l.held.add(heldRun{Extent: e.extent(), region: region}) {
		l.note("entry %d obtains memory at %v that is already held, or too much", i, e.address)
	}
	return region
}

// requestAfter returns the alloc or oom that ends the allocator call in which an entry was made.
func (s *snapshot) requestAfter(i int) *snapshotEntry {
	const longestCall = 1 << 12 // It bounds the time that a history of nothing but maps can take.
	for end := min(i+longestCall, s.history.length); i < end; i++ {
		if e := s.history.at(i); e.action == actionAlloc || e.action == actionOOM {
			return e
		}
	}
	return nil
}

// rounded returns the block size of a request. An oom entry has it already.
func (s *snapshot) rounded(e *snapshotEntry) units.Bytes {
	if e.action == actionOOM {
		return e.size
	}
	return s.settings.Round(e.size)
}

// rangeOf returns the range that newly mapped pages belong to, or 0 for a new one. Pages are
// mapped at the start of a gap: after a mapped run, or at the base. The base of a range that is
// older than the history may lie below all that has been seen of it.
func (l *layoutFollower) rangeOf(piece *snapshotRegion) int32 {
	if run := l.held.holding(units.Extent{Address: piece.base - 1, Size: 1}); run != nil && l.regions[run.region].admits(piece) {
		return run.region
	}
	best := int32(0)
	for _, index := range l.ranges {
		r := &l.regions[index]
		mayBeBase := r.base == piece.base || r.older && r.base > piece.base && r.base.Sub(piece.base) < l.span
		if mayBeBase && r.admits(piece) && (best == 0 || r.base < l.regions[best].base) {
			best = index
		}
	}
	return best
}

func (l *layoutFollower) shrink(i int, e *snapshotEntry) int32 {
	run := l.held.holding(e.extent())
	if run == nil || l.regions[run.region].expandable != (e.action == actionSegmentUnmap) ||
		e.action == actionSegmentFree && run.Extent != e.extent() {
		l.note("entry %d releases memory at %v that is not held", i, e.address)
		l.held.remove(e.extent())
		return 0
	}
	region := run.region
	l.held.remove(e.extent())
	if l.regions[region].held -= e.size; l.regions[region].held == 0 {
		l.ranges = slices.DeleteFunc(l.ranges, func(index int32) bool { return index == region })
	}
	return region
}

// adoptFinalPools gives the regions that live to the end the pools of the final segments.
func (l *layoutFollower) adoptFinalPools() {
	for _, f := range l.final {
		if run := l.held.holding(f.Extent); run != nil {
			l.regions[run.region].pool, l.regions[run.region].poolKnown = f.pool, true
		}
	}
}

// giveUp replays without a layout. If most blocks lie outside the segments, the final state is
// not this history's at all, and nothing is taken from it.
func (l *layoutFollower) giveUp() {
	l.header.Recorded.Unverifiable = "the snapshot's history and segments do not agree: " + l.fault
	for i := range l.older {
		l.older[i].Held, l.older[i].region = 0, 0
	}
	if l.strays <= l.allocations/2 {
		input.Warnf(&l.header, "The history and the segments do not agree (%s), as when skip_actions is set or another thread allocates during the dump. "+
			"Only the live blocks were taken from the snapshot, not their layout.", l.fault)
		return
	}
	input.Warnf(&l.header, "The history's blocks lie outside the snapshot's segments, so the segments were ignored and the history is replayed from empty.")
	for i := range l.history.length {
		if e := l.history.at(i); e.slot < 0 {
			e.action = actionNone
		}
	}
	l.older, l.header.Start.PoolBytes, l.header.Recorded.PeakPoolBytes = nil, 0, 0
}
