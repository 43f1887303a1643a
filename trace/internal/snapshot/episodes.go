package snapshot

import (
	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/units"
)

// episode is a stretch of entries in which the allocator released memory or ran out of it. It is
// either the work of one request, or an empty_cache together with the request that follows it.
type episode struct {
	// releases are the segment_free and segment_unmap entries; only a failed request may have none.
	releases                  []*dump.Entry
	firstRelease, lastRelease int // their indexes
	// completions are the indexes of the frees that completed just before or among the releases.
	completions []int
	// request is the alloc or oom entry that ends the episode, or nil if something else does.
	request      *dump.Entry
	requestIndex int
	// The memory that the allocator held before the first release, and at the end.
	heldBefore, heldAfter units.Bytes
	// These say whether it obtained memory before the releases, and after them.
	grewBefore, grewAfter bool
	// leftIdle says that it kept an idle segment of the default pool, one without live blocks.
	// leftPending says that some free had not completed by the end.
	leftIdle, leftPending bool
	// heldWithIdle is what it held after the releases if it kept an idle large segment, else 0.
	heldWithIdle units.Bytes

	verdict // set by findCauses
}

func (ep *episode) failed() bool { return ep.request != nil && ep.request.Action == dump.OOM }

// needed returns the least memory limit under which the request could have had a new segment
// without any release. PyTorch tests the size of an ordinary segment, even when it maps pages.
func (ep *episode) needed(settings *dump.Settings) units.Bytes {
	return ep.heldBefore + settings.Segment(roundedSize(settings, ep.request))
}

// growth is what the allocator's successes show of its memory limit.
type growth struct {
	// granted has the bytes that passed the limit's test: for the memory held at the start, and for
	// each request that got more. mostGranted is the most that it started with or was granted.
	granted     []units.Bytes
	mostGranted units.Bytes
	// heldWithoutGC is the most that it held when a request missed the cache and garbage
	// collection, if it was on, left an idle large segment alone.
	heldWithoutGC units.Bytes
}

type episodeScanner struct {
	*placedHistory
	episodes []episode
	growth   growth
	current  episode
	// held is what the allocator holds, and heldBeforeGrowth what it held when the current request began to grow it.
	held, heldBeforeGrowth units.Bytes
	liveBlocks             []int // by region
	// idle counts the idle segments of the default pool, and idleLarge the large ones among them.
	idle, idleLarge, pendingFrees int
}

// findEpisodes returns the history's episodes in order, and what the growth around them shows.
func findEpisodes(h *placedHistory, start *spanSet, initial []initialBlock) ([]episode, growth) {
	s := &episodeScanner{placedHistory: h, held: start.total, liveBlocks: make([]int, len(h.regions))}
	s.growth = growth{granted: []units.Bytes{start.total}, mostGranted: start.total}
	if h.settings.Expandable { // Mapping whole pages can go beyond the limit, by less than a page.
		s.growth.granted[0] -= h.settings.LargeSegment
	}
	for _, held := range start.spans {
		s.countIdle(held.region, 1)
	}
	for _, block := range initial {
		s.countBlock(block.region, 1)
		if block.Pending {
			s.pendingFrees++
		}
	}
	for i, e := range h.All() {
		s.follow(i, e)
	}
	s.endEpisode(nil, 0)
	return s.episodes, s.growth
}

func (s *episodeScanner) countIdle(region int32, change int) {
	if r := &s.regions[region]; !r.expandable && r.pool == 0 {
		s.idle += change
		if !r.small {
			s.idleLarge += change
		}
	}
}

func (s *episodeScanner) countBlock(region int32, change int) {
	if s.liveBlocks[region] == 0 || s.liveBlocks[region]+change == 0 {
		s.countIdle(region, -change)
	}
	s.liveBlocks[region] += change
}

func (s *episodeScanner) follow(i int, e *dump.Entry) {
	ep, growth := &s.current, &s.growth
	switch e.Action {
	case dump.Alloc:
		if ep.grewAfter {
			granted := s.heldBeforeGrowth + s.settings.Segment(roundedSize(s.settings, e))
			growth.granted, growth.mostGranted = append(growth.granted, granted), max(growth.mostGranted, granted)
		}
		s.endEpisode(e, i)
		s.countBlock(e.Region, 1)
	case dump.OOM:
		s.endEpisode(e, i)
	case dump.FreeRequested:
		s.endEpisode(nil, 0)
		s.pendingFrees++
	case dump.Free:
		s.endEpisode(nil, 0)
		s.countBlock(e.Region, -1)
		if s.mayHaveCompletedLater(i, e) {
			ep.completions = append(ep.completions, i)
		}
	case dump.FreeCompleted:
		s.countBlock(e.Region, -1)
		s.pendingFrees--
		ep.completions = append(ep.completions, i)
	case dump.SegmentAlloc, dump.SegmentMap:
		if !ep.grewAfter {
			ep.grewAfter, s.heldBeforeGrowth = true, s.held
			if len(ep.releases) == 0 && s.idleLarge > 0 && i > 0 {
				growth.heldWithoutGC = max(growth.heldWithoutGC, s.held)
			}
		}
		s.held += e.Size
		s.countIdle(e.Region, 1)
	case dump.SegmentFree, dump.SegmentUnmap:
		if len(ep.releases) == 0 {
			ep.firstRelease, ep.heldBefore, ep.grewBefore = i, s.held, ep.grewAfter
		}
		s.held -= e.Size
		s.countIdle(e.Region, -1)
		ep.releases, ep.lastRelease, ep.grewAfter = append(ep.releases, e), i, false
		ep.leftIdle, ep.heldWithIdle = s.idle > 0, 0
		if s.idleLarge > 0 {
			ep.heldWithIdle = s.held
		}
	}
}

// mayHaveCompletedLater reports whether the halves of a free that pairBlocks joined differ in time
// or stack. Then they are neighbours by chance, and a later request may have completed the free.
func (s *episodeScanner) mayHaveCompletedLater(i int, e *dump.Entry) bool {
	const immediate = int64(10 * units.Microsecond)
	return followedBy(&s.History, i, dump.Skip) && (s.At(i+1).Time-e.Time > immediate || s.At(i+1).Stack != e.Stack)
}

// endEpisode keeps the current episode if memory was released or ran out in it, and starts the next.
func (s *episodeScanner) endEpisode(request *dump.Entry, index int) {
	ep := &s.current
	if len(ep.releases) == 0 {
		if request == nil || request.Action != dump.OOM {
			ep.completions, ep.grewAfter = ep.completions[:0], false
			return
		}
		ep.heldBefore, ep.leftIdle = s.held, s.idle > 0
	}
	ep.request, ep.requestIndex, ep.heldAfter, ep.leftPending = request, index, s.held, s.pendingFrees > 0
	s.episodes, s.current = append(s.episodes, *ep), episode{}
}

// completedRegions returns the regions in which an episode's frees completed.
func completedRegions(h *placedHistory, ep *episode) map[int32]bool {
	regions := map[int32]bool{}
	for _, i := range ep.completions {
		regions[h.At(i).Region] = true
	}
	return regions
}
