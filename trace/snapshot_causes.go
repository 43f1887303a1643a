package trace

import (
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/units"
)

// releaseCause says who released memory. A snapshot does not record it, yet it matters: a call is
// part of the program and is replayed, while the allocator's own releases are the model's to make.
type releaseCause uint8

const (
	// eitherCause: pressure would explain it, and nothing proves it.
	eitherCause releaseCause = iota
	byCall
	byPressure
	// cutCause: the history begins among the releases, so what they began with is unknown.
	cutCause
)

// judge gives each call its cause, and returns the cause to assume for the doubtful ones.
// A program that calls empty_cache tends to do so at its peak, where pressure would explain it too.
// So unless something proves pressure, one certain call makes calls of all. And a limit that only
// ever stopped a small segment would be a coincidence.
func (h *callHistory) judge() releaseCause {
	var causes [cutCause + 1]int
	released, onlySmall := map[Pool]bool{0: true}, true
	for i := range h.calls {
		call := &h.calls[i]
		call.cause = byCall
		if !h.releasesLivePool(call, released) {
			call.cause = h.causeOf(call)
		}
		causes[call.cause]++
		h.collected = h.collected || h.provesCollection(call)
		if call.cause == eitherCause && (h.rounded(h.history.at(call.request)) > torchconf.LargestSmall || h.mayBeGarbage(call)) {
			onlySmall = false
		}
	}
	if causes[byPressure] == 0 && (causes[byCall] > 0 || onlySmall) {
		return byCall
	}
	return byPressure
}

// releasesLivePool reports whether a call is the first to show that the program has let go of some
// private pool, and adds such pools to released. A request may free its own pool's oversize segments.
func (h *callHistory) releasesLivePool(call *allocatorCall, released map[Pool]bool) bool {
	before := len(released)
	for _, i := range call.releases {
		e := h.history.at(i)
		pool := h.regions[e.region].pool
		if call.request < 0 || e.size < h.settings.MaxSplit || pool != h.regions[h.history.at(call.request).region].pool {
			released[pool] = true
		}
	}
	return len(released) > before
}

// causeOf judges one call on its own evidence.
func (h *callHistory) causeOf(call *allocatorCall) releaseCause {
	if len(call.releases) == 0 {
		return byPressure
	}
	if call.request < 0 {
		return byCall
	}
	request := h.history.at(call.request)
	failed, pool := request.action == actionOOM, h.regions[request.region].pool
	selective := h.mayBeGarbage(call) || h.mayBeOversize(call)
	switch {
	case !call.grew && !failed, h.wouldHaveServed(call, request), h.skipsOversizeStep(call, request):
		return byCall
	case call.triedFirst, selective && (call.leftIdle || pool != 0 && h.mayBeOversize(call)):
		return byPressure
	case pool != 0, !failed && h.beginsCapture(call.request):
		return byCall // A capture begins with empty_cache, and its requests never release everything.
	}
	switch cause := h.causeByStack(call, request); {
	case failed && cause != byCall:
		return byPressure
	case call.releases[0] == 0:
		return cutCause
	case cause != eitherCause:
		return cause
	case h.exceeded(call) || h.mayBeGarbage(call):
		return eitherCause
	}
	return byCall
}

// beginsCapture reports whether a request is one of those for the random number generator's
// state, which a graph capture makes on its stream before it turns to its private pool.
func (s *snapshot) beginsCapture(request int) bool {
	const prologue = 8
	stream := s.history.at(request).stream
	for i := request; i < min(request+prologue, s.history.length) && s.streams[stream] != 0; i++ {
		if e := s.history.at(i); e.action == actionAlloc && e.stream == stream && s.regions[e.region].pool != 0 {
			return true
		}
	}
	return false
}

// wouldHaveServed reports whether the request fitted something that was released, so that the
// allocator would not have released it by itself. A block whose free it waited for does not count.
func (s *snapshot) wouldHaveServed(call *allocatorCall, request *snapshotEntry) bool {
	waited, rounded := s.waitedBlocks(call), s.rounded(request)
	return slices.ContainsFunc(call.releases, func(i int) bool {
		e := s.history.at(i)
		region, idle := &s.regions[e.region], waited.largestGap(e.extent())
		if region.stream != s.streams[request.stream] || region.pool != s.regions[request.region].pool || region.small != (rounded <= torchconf.LargestSmall) {
			return false
		}
		if region.expandable {
			return idle >= rounded && s.settings.MaxSplit == torchconf.Unlimited
		}
		if idle < e.size { // The gap may begin with a block's unsplit rest, and an oversize block is never split.
			return idle-torchconf.LargestSmall >= rounded && e.size < s.settings.MaxSplit
		}
		return idle >= rounded && s.settings.Serves(idle, rounded)
	})
}

// waitedBlocks returns the blocks whose frees a call may have waited for.
func (s *snapshot) waitedBlocks(call *allocatorCall) *heldRuns {
	var blocks heldRuns
	for _, i := range call.completions {
		e := s.history.at(i)
		blocks.add(heldRun{Extent: units.Extent{Address: e.address, Size: s.rounded(e)}})
	}
	return &blocks
}

// skipsOversizeStep reports whether idle oversize segments were released, and not first the one
// that a request would have begun with: the smallest that is large enough, or else the largest.
func (h *callHistory) skipsOversizeStep(call *allocatorCall, request *snapshotEntry) bool {
	if h.rounded(request) <= torchconf.LargestSmall || h.collects(call) || call.releases[0] == 0 {
		return false
	}
	waited, wanted, first := h.completedRegions(call), h.rounded(request), units.Bytes(0)
	for _, i := range call.releases {
		e := h.history.at(i)
		if !h.freesOversize(e) || !h.shareStreamAndPool(e, request) {
			continue
		}
		if waited[e.region] {
			return false // It may have been idle in time for that step, or not.
		}
		if first < wanted && e.size > first || e.size >= wanted && e.size < first {
			first = e.size
		}
	}
	return first != 0 && h.history.at(call.releases[0]).size != first
}

// causeByStack uses the stacks, if there are any. Releases for a request carry its stack. Those of
// a call carry the call's or the segment's, and early PyTorch 2 always wrote the segment's.
func (s *snapshot) causeByStack(call *allocatorCall, request *snapshotEntry) releaseCause {
	stack := s.history.at(call.releases[0]).stack
	if stack != 0 && slices.ContainsFunc(s.header.Stacks[stack-1], func(f Frame) bool {
		return strings.HasSuffix(f.Function, "empty_cache") || strings.Contains(f.Function, "emptyCache")
	}) {
		return byCall
	}
	switch {
	case request.stack == 0:
		return eitherCause
	case !slices.ContainsFunc(call.releases, func(i int) bool { return s.history.at(i).stack != request.stack }):
		// A loop that allocates on one line and then empties the cache looks the same.
		if slices.ContainsFunc(call.releases, func(i int) bool { return s.regions[s.history.at(i).region].stack != request.stack }) {
			return byPressure
		}
	case s.settings.stored:
		return byCall
	}
	return eitherCause
}

// exceeded reports whether growing without the releases would have taken more than was ever given.
func (h *callHistory) exceeded(call *allocatorCall) bool {
	request, recorded := h.history.at(call.request), &h.header.Recorded
	most := recorded.PeakPoolBytes
	if recorded.Capacity > 0 {
		most = min(most, recorded.Capacity)
	}
	return h.tested(call) > h.granted || call.held+h.demand(request) > most
}

// mayBeGarbage reports whether garbage collection could have made all the releases.
func (h *callHistory) mayBeGarbage(call *allocatorCall) bool {
	return h.collects(call) && !slices.ContainsFunc(call.releases, func(i int) bool { return !h.isCollectable(i) })
}

// provesCollection reports whether the allocator made releases that only garbage collection explains.
func (h *callHistory) provesCollection(call *allocatorCall) bool {
	if call.cause != byPressure || len(call.releases) == 0 {
		return false
	}
	return h.mayBeGarbage(call) && !h.mayBeOversize(call) && (call.leftIdle || !h.exceeded(call))
}

// collects reports whether so much was held that garbage collection may have run.
func (h *callHistory) collects(call *allocatorCall) bool {
	threshold := h.settings.gcThreshold
	return threshold > 0 && call.held > h.spared && float64(call.held) > threshold*float64(h.header.Recorded.PeakPoolBytes-h.settings.LargeSegment)
}

func (s *snapshot) isCollectable(release int) bool {
	region := &s.regions[s.history.at(release).region]
	return region.isOrdinaryLarge() && region.pool == 0
}

// mayBeOversize reports whether the releases could be those of oversize segments for the request,
// after any garbage collection.
func (h *callHistory) mayBeOversize(call *allocatorCall) bool {
	request, last := h.history.at(call.request), h.history.at(call.releases[len(call.releases)-1])
	unexplained := func(i int) bool {
		garbage := h.collects(call) && h.isCollectable(i)
		return !garbage && !h.freesOversize(h.history.at(i))
	}
	return last.size >= h.settings.MaxSplit && h.shareStreamAndPool(last, request) && !slices.ContainsFunc(call.releases, unexplained)
}

func (s *snapshot) freesOversize(e *snapshotEntry) bool {
	return e.action == actionSegmentFree && e.size >= s.settings.MaxSplit
}

func (s *snapshot) shareStreamAndPool(a, b *snapshotEntry) bool {
	return a.stream == b.stream && s.regions[a.region].pool == s.regions[b.region].pool
}
