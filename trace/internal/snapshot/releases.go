package snapshot

import (
	"slices"

	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// inferEmptyCache returns the empty_cache calls that explain the episodes not caused by pressure:
// one for the default pool, and one for each private pool that released memory. It warns of those
// calls, and of pressure for which no limit or capacity was found.
func inferEmptyCache(h *placedHistory, episodes []episode, recorded *model.Recorded, warn warnFunc) (calls []insertedEvent) {
	emptied, underPressure := 0, 0
	for _, ep := range episodes {
		if ep.cause == byPressure {
			underPressure += min(len(ep.releases), 1)
			continue
		}
		emptied++
		call := model.Event{Op: model.EmptyCache, Time: units.Nanos(h.At(ep.lastRelease).Time)}
		if ep.cause == likelyEmptyCache { // A replay under a lower limit can still put it down to pressure.
			call.Size = ep.needed(h.settings)
		}
		seen := map[model.Pool]bool{}
		for _, e := range ep.releases {
			if call.Pool = h.regionOf(e).pool; !seen[call.Pool] {
				seen[call.Pool], calls = true, append(calls, insertedEvent{before: ep.lastRelease + 1, event: call})
			}
		}
	}
	if emptied > 0 {
		warn("A snapshot does not record empty_cache calls; they were inferred from the memory that they released (%d in all).", emptied)
	}
	if underPressure > 0 && recorded.Capacity == 0 && recorded.Limit == 0 {
		warn("Releases of memory (%d in all) were taken for the allocator's own, under a limit or capacity that the snapshot does not store. "+
			"A replay has no such pressure unless you give --limit or --capacity; the run reserved up to %v.", underPressure, recorded.PeakPoolBytes)
	}
	return calls
}

// deferWaitedFrees finds the frees that a request may have waited for after it missed the cache,
// and returns their completions, placed behind that request. Left where they were recorded, they
// would let the replayed request hit the cache. The history keeps only the start of each such free.
func deferWaitedFrees(h *placedHistory, episodes []episode, gcRan bool) (completions []insertedEvent) {
	for _, ep := range episodes {
		if !mayHaveWaited(h, &ep) {
			continue
		}
		// GC comes before the wait. If it took a segment here, the frees before it were not waited for.
		late := completedRegions(h, &ep)
		wasIdle := func(e *dump.Entry) bool { return isCollectable(h.regionOf(e)) && !late[e.Region] }
		collected := gcRan && ep.aboveGCThreshold && slices.ContainsFunc(ep.releases, wasIdle)
		for _, i := range ep.completions {
			if collected && i < ep.firstRelease {
				continue
			}
			e := h.At(i)
			// Halves under one stack of their own speak for a free that completed at once. That is
			// believed unless the request could then have taken the block.
			ownStack := e.Action == dump.Free && e.Stack != 0 && h.At(i+1).Stack == e.Stack && e.Stack != ep.request.Stack
			if ownStack && ep.request.Stack != 0 && h.regionOf(e).pool != h.regionOf(ep.request).pool {
				continue
			}
			completions = append(completions, insertedEvent{
				before: ep.requestIndex + 1,
				event:  model.Event{Op: model.FreeComplete, Time: units.Nanos(ep.request.Time), Slot: e.Slot, Stream: h.StreamOf(e)},
			})
			if e.Action == dump.Free {
				e.Action = dump.FreeRequested
			} else {
				e.Action = dump.Skip
			}
		}
	}
	return completions
}

// mayHaveWaited reports whether a request may have released all cached blocks, which is the only
// step in which the allocator waits for frees.
func mayHaveWaited(h *placedHistory, ep *episode) bool {
	if ep.cause != byPressure && ep.cause != likelyEmptyCache {
		return false
	}
	gcSufficed := ep.fitsGC && !ep.failed() && !ep.beyondPeak
	return !ep.leftIdle && !ep.leftPending && (h.regionOf(ep.request).pool == 0 || ep.retried) && !gcSufficed
}
