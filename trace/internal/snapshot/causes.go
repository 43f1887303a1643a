package snapshot

import (
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// A snapshot does not say why memory was released, yet it matters. An empty_cache is part of the
// program and must be replayed. Releases under memory pressure are for the replayed policy to make.
//
// When a request misses the cache, PyTorch takes these steps until it gets memory:
//  1. Garbage collection (GC), if it is on and enough is held: it releases some idle large segments.
//  2. It asks the driver.
//  3. It releases idle oversize segments of the request's stream and pool, and asks again.
//  4. It waits for all pending frees, releases all cached blocks as empty_cache does, and asks again.
//
// Releases that these steps cannot have made were an empty_cache.

type cause uint8

const (
	// ambiguous releases fit both causes. findCauses leaves none.
	ambiguous cause = iota
	byPressure
	byEmptyCache
	// likelyEmptyCache releases were ambiguous, and the other episodes speak for empty_cache.
	likelyEmptyCache
	// truncated releases began before the history. They are replayed as an empty_cache.
	truncated
)

// verdict is the cause of an episode, with the facts behind it that later passes need.
type verdict struct {
	cause cause
	// aboveGCThreshold says that so much was held that GC may have run.
	aboveGCThreshold bool
	// fitsGC says that step 1 can have made all the releases; fitsOversize, that step 3 can have
	// made the last of them, and steps 1 and 3 all the others.
	fitsGC, fitsOversize bool
	// beyondPeak says that without the releases the request needed more than the run ever got.
	beyondPeak bool
	// retried says that a request for a private pool took step 4.
	retried bool
}

// provesGC reports whether the allocator made releases that only garbage collection explains.
func (ep *episode) provesGC() bool {
	return ep.cause == byPressure && len(ep.releases) > 0 && ep.fitsGC && !ep.fitsOversize && (ep.leftIdle || !ep.beyondPeak)
}

// findCauses sets the verdict of each episode. It reports whether garbage collection certainly ran.
func findCauses(h *placedHistory, episodes []episode, growth growth, peak, capacity units.Bytes, stacks [][]model.Frame) (gcRan bool) {
	var count [truncated + 1]int
	endedPools, onlySmall := map[model.Pool]bool{0: true}, true
	for i := range episodes {
		ep := &episodes[i]
		if ep.request != nil {
			ep.verdict = factsOf(h, ep, growth, peak, capacity)
		}
		if ep.cause = byEmptyCache; !endsPrivatePool(h, ep, endedPools) {
			ep.cause = causeOf(h, ep, stacks)
		}
		count[ep.cause]++
		gcRan = gcRan || ep.provesGC()
		if ep.cause == ambiguous && (!isSmall(roundedSize(h.settings, ep.request)) || ep.fitsGC) {
			onlySmall = false
		}
	}
	// Programs tend to call empty_cache at their peak, where pressure would explain it too. So if
	// no episode proves pressure and one proves empty_cache, the ambiguous ones are empty_cache too.
	// They also are if all were for small requests: a limit would hardly stop those alone.
	assumed := byPressure
	if count[byPressure] == 0 && (count[byEmptyCache] > 0 || onlySmall) {
		assumed = likelyEmptyCache
	}
	for i := range episodes {
		if episodes[i].cause == ambiguous {
			episodes[i].cause = assumed
		}
	}
	return gcRan
}

// factsOf returns the verdict, without its cause, of an episode that ends in a request.
func factsOf(h *placedHistory, ep *episode, growth growth, peak, capacity units.Bytes) (v verdict) {
	threshold, most := h.settings.GCThreshold, peak
	if capacity > 0 {
		most = min(peak, capacity)
	}
	v.beyondPeak = ep.needed(h.settings) > growth.mostGranted || ep.heldBefore+driverDemand(h.settings, ep.request) > most
	v.aboveGCThreshold = threshold > 0 && ep.heldBefore > growth.heldWithoutGC &&
		float64(ep.heldBefore) > threshold*float64(peak-h.settings.LargeSegment)
	last := h.At(ep.lastRelease)
	v.fitsGC = v.aboveGCThreshold
	v.fitsOversize = len(ep.releases) > 0 && last.Size >= h.settings.MaxSplit && sameStreamAndPool(h, last, ep.request)
	for _, e := range ep.releases {
		garbage := v.aboveGCThreshold && isCollectable(h.regionOf(e))
		v.fitsGC = v.fitsGC && garbage
		v.fitsOversize = v.fitsOversize && (garbage || releasesOversize(h.settings, e))
	}
	return v
}

// endsPrivatePool reports whether an episode is the first to release memory of some private pool,
// which shows that the program is done with that pool. It adds such pools to ended. Oversize
// segments of the request's own pool do not count, since step 3 may release those at any time.
func endsPrivatePool(h *placedHistory, ep *episode, ended map[model.Pool]bool) bool {
	before := len(ended)
	for _, e := range ep.releases {
		if pool := h.regionOf(e).pool; ep.request == nil || e.Size < h.settings.MaxSplit || pool != h.regionOf(ep.request).pool {
			ended[pool] = true
		}
	}
	return len(ended) > before
}

// causeOf judges one episode on its own evidence.
func causeOf(h *placedHistory, ep *episode, stacks [][]model.Frame) cause {
	if len(ep.releases) == 0 {
		return byPressure
	}
	if ep.request == nil {
		return byEmptyCache
	}
	failed, private := ep.failed(), h.regionOf(ep.request).pool != 0
	switch {
	case !ep.grewAfter && !failed, releasedAFit(h, ep), skipsOversizeStep(h, ep):
		return byEmptyCache
	case ep.grewBefore, (ep.fitsGC || ep.fitsOversize) && ep.leftIdle, private && ep.fitsOversize:
		return byPressure
	case private && retriedInPool(h, ep, stacks):
		ep.retried = true
		return byPressure
	case private, !failed && beginsCapture(h, ep.requestIndex):
		return byEmptyCache // A graph capture begins with empty_cache, and its requests never take step 4.
	}
	switch byStack := causeFromStacks(h, ep, stacks); {
	case failed && byStack != byEmptyCache:
		return byPressure
	case ep.firstRelease == 0:
		return truncated
	case byStack != ambiguous:
		return byStack
	case ep.beyondPeak || ep.fitsGC:
		return ambiguous
	}
	return byEmptyCache
}

// retriedInPool reports whether a request for a private pool took step 4, which releases after 2.11
// allow unless a graph is being captured. Only the stacks tell that from an empty_cache.
func retriedInPool(h *placedHistory, ep *episode, stacks [][]model.Frame) bool {
	return ep.request.HasPool && !ep.leftIdle && causeFromStacks(h, ep, stacks) == byPressure
}

// poolRetry returns the narrowest value of the policy's option pool_retry that explains the episodes.
func poolRetry(h *placedHistory, episodes []episode) (value string) {
	for _, ep := range episodes {
		if ep.retried && h.StreamOf(ep.request) != 0 {
			return "always"
		} else if ep.retried {
			value = "default_stream"
		}
	}
	return value
}

// beginsCapture reports whether a request is one of those for the random number generator's
// state, which a graph capture makes on its stream before it turns to its private pool.
func beginsCapture(h *placedHistory, index int) bool {
	const lookAhead = 8
	request := h.At(index)
	for i := index; i < min(index+lookAhead, h.Len()) && h.StreamOf(request) != 0; i++ {
		if e := h.At(i); e.Action == dump.Alloc && e.Stream == request.Stream && h.regionOf(e).pool != 0 {
			return true
		}
	}
	return false
}

// releasedAFit reports whether released memory could have served the request, which would then not
// have missed the cache. Blocks whose frees completed in the episode may have come too late for that.
func releasedAFit(h *placedHistory, ep *episode) bool {
	var late spanSet
	for _, i := range ep.completions {
		late.add(span{Extent: units.Extent{Address: h.At(i).Address, Size: h.settings.Round(h.At(i).Size)}})
	}
	rounded := roundedSize(h.settings, ep.request)
	return slices.ContainsFunc(ep.releases, func(e *dump.Entry) bool {
		switch r, free := h.regionOf(e), late.largestGap(e.Extent()); {
		case r.stream != h.StreamOf(ep.request) || r.pool != h.regionOf(ep.request).pool || r.small != isSmall(rounded):
			return false
		case r.expandable:
			return free >= rounded && h.settings.MaxSplit == torchconf.Unlimited
		case free < e.Size: // The gap may begin with a block's slack, and an oversize segment is never split.
			return free-torchconf.LargestSmall >= rounded && e.Size < h.settings.MaxSplit
		default:
			return free >= rounded && h.settings.Serves(free, rounded)
		}
	})
}

// skipsOversizeStep reports whether idle oversize segments were released, but not beginning with
// the one that step 3 would pick: the smallest that is large enough, or else the largest.
func skipsOversizeStep(h *placedHistory, ep *episode) bool {
	wanted, pick := roundedSize(h.settings, ep.request), units.Bytes(0)
	if isSmall(wanted) || ep.aboveGCThreshold || ep.firstRelease == 0 {
		return false
	}
	late := completedRegions(h, ep)
	for _, e := range ep.releases {
		if !releasesOversize(h.settings, e) || !sameStreamAndPool(h, e, ep.request) {
			continue
		}
		if late[e.Region] {
			return false // It is unknown whether this segment was idle in time for step 3.
		}
		if pick < wanted && e.Size > pick || e.Size >= wanted && e.Size < pick {
			pick = e.Size
		}
	}
	return pick != 0 && ep.releases[0].Size != pick
}

// causeFromStacks uses the call stacks, if there are any. Releases under pressure carry the
// request's stack. Those of an empty_cache carry its own, or the one that obtained the segment.
// Early PyTorch 2, which stores no settings, writes the segment's stack for either cause.
func causeFromStacks(h *placedHistory, ep *episode, stacks [][]model.Frame) cause {
	inEmptyCache := func(f model.Frame) bool {
		return strings.HasSuffix(f.Function, "empty_cache") || strings.Contains(f.Function, "emptyCache")
	}
	switch first, requested := ep.releases[0].Stack, ep.request.Stack; {
	case first != 0 && slices.ContainsFunc(stacks[first-1], inEmptyCache):
		return byEmptyCache
	case requested == 0:
	case slices.ContainsFunc(ep.releases, func(e *dump.Entry) bool { return e.Stack != requested }):
		if h.settings.Stored {
			return byEmptyCache
		}
	case slices.ContainsFunc(ep.releases, func(e *dump.Entry) bool { return h.regionOf(e).stack != requested }):
		return byPressure // Unless the segments had that stack too, as in a loop that allocates and empties the cache.
	}
	return ambiguous
}

func isCollectable(r *region) bool { return r.isOrdinaryLarge() && r.pool == 0 }

func releasesOversize(settings *dump.Settings, e *dump.Entry) bool {
	return e.Action == dump.SegmentFree && e.Size >= settings.MaxSplit
}

func sameStreamAndPool(h *placedHistory, a, b *dump.Entry) bool {
	return a.Stream == b.Stream && h.regionOf(a).pool == h.regionOf(b).pool
}
