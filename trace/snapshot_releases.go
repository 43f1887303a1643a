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

// explainReleases inserts the empty_cache calls, and derives limits from what remains.
func (s *snapshot) explainReleases() {
	calls, grants := s.scanCalls()
	s.findCapacity(calls)
	granted := s.header.Start.PoolBytes
	if len(grants) > 0 {
		granted = max(granted, slices.Max(grants))
	}
	var causes [cutCause + 1]int
	for i := range calls {
		calls[i].cause = s.causeOf(&calls[i], granted)
		causes[calls[i].cause]++
	}
	// A program that calls empty_cache tends to do so at its peak, so where nothing shows that
	// there was any pressure, one certain call makes calls of all.
	doubtful := byPressure
	if causes[byCall] > 0 && causes[byPressure] == 0 {
		doubtful = byCall
	}
	emptied, pressed := 0, 0
	for i := range calls {
		call := &calls[i]
		if call.cause == eitherCause {
			call.cause = doubtful
		}
		if call.cause != byPressure {
			s.insertEmptyCache(call)
			emptied++
			continue
		}
		if s.deferCompletions(call, granted); len(call.releases) > 0 {
			pressed++
		}
	}
	s.findLimit(calls, grants)
	s.warnOfReleases(emptied, pressed)
}

func (s *snapshot) warnOfReleases(emptied, pressed int) {
	if emptied > 0 {
		s.warn("A snapshot does not record empty_cache calls; %d were inferred from the memory that they released.", emptied)
	}
	if recorded := &s.header.Recorded; pressed > 0 && recorded.Capacity == 0 && recorded.Limit == 0 {
		s.warn("The allocator seems to have released memory under pressure (%d times), at a size that the snapshot does not store. "+
			"A replay has no such pressure unless you give --limit or --capacity; the run reserved up to %v.", pressed, recorded.PeakPoolBytes)
	}
}

// causeOf judges one call on its own evidence. granted is the most that any growth was allowed.
func (s *snapshot) causeOf(call *allocatorCall, granted units.Bytes) releaseCause {
	if len(call.releases) == 0 {
		return byPressure
	}
	if call.request < 0 || slices.ContainsFunc(call.releases, func(i int) bool { return s.regions[s.history.at(i).region].pool != 0 }) {
		return byCall
	}
	request := s.history.at(call.request)
	failed, selective := request.action == actionOOM, s.settings.gcThreshold > 0 || s.settings.MaxSplit != torchconf.Unlimited
	switch {
	case call.triedFirst && call.releases[0] > 0, call.leftIdle && selective && (call.grew || failed):
		return byPressure
	case !call.grew && !failed, s.wouldHaveServed(call, request), s.regions[request.region].pool != 0:
		return byCall
	}
	switch cause := s.causeByStack(call, request); {
	case failed && cause != byCall:
		return byPressure
	case call.releases[0] == 0:
		return cutCause
	case cause != eitherCause:
		return cause
	case s.exceeded(call, granted) || s.mayBeGarbage(call):
		return eitherCause
	}
	return byCall
}

// wouldHaveServed reports whether the request fitted something that was released, so that the
// allocator would not have released it by itself. A block whose free it waited for does not count.
func (s *snapshot) wouldHaveServed(call *allocatorCall, request *snapshotEntry) bool {
	waited := map[int32]bool{}
	for _, i := range call.completions {
		waited[s.history.at(i).region] = true
	}
	rounded := s.rounded(request)
	return slices.ContainsFunc(call.releases, func(i int) bool {
		e := s.history.at(i)
		region := &s.regions[e.region]
		return e.stream == request.stream && region.small == (rounded <= torchconf.LargestSmall) && !waited[e.region] &&
			e.size >= rounded && s.settings.Serves(e.size, rounded) && (!region.expandable || s.settings.MaxSplit == torchconf.Unlimited)
	})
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
func (s *snapshot) exceeded(call *allocatorCall, granted units.Bytes) bool {
	request, recorded := s.history.at(call.request), &s.header.Recorded
	most := recorded.PeakPoolBytes
	if recorded.Capacity > 0 {
		most = min(most, recorded.Capacity)
	}
	return call.held+s.settings.Segment(s.rounded(request)) > granted || call.held+s.demand(request) > most
}

// mayBeGarbage reports whether garbage collection could have made all the releases.
func (s *snapshot) mayBeGarbage(call *allocatorCall) bool {
	return s.settings.gcThreshold > 0 && float64(call.held) > s.settings.gcThreshold*float64(s.header.Recorded.PeakPoolBytes) &&
		!slices.ContainsFunc(call.releases, func(i int) bool {
			region := &s.regions[s.history.at(i).region]
			return region.small || region.expandable
		})
}

// insertEmptyCache adds the calls that explain the releases: one for the default pool, and one for
// each private pool, which the program must have let go of.
func (s *snapshot) insertEmptyCache(call *allocatorCall) {
	last := call.releases[len(call.releases)-1]
	var pools []Pool
	for _, i := range call.releases {
		if pool := s.regions[s.history.at(i).region].pool; !slices.Contains(pools, pool) {
			pools = append(pools, pool)
			s.inserted = append(s.inserted, insertedEvent{
				before: last + 1, event: Event{Op: EmptyCache, Time: units.Nanos(s.history.at(last).time), Pool: pool},
			})
		}
	}
}

// deferCompletions moves behind a request the frees that it may have waited for after its search
// had failed. Before it, they could turn its retry into a hit. Only releasing everything waits.
func (s *snapshot) deferCompletions(call *allocatorCall, granted units.Bytes) {
	request := s.history.at(call.request)
	if call.leftIdle || call.leftPending || request.action != actionOOM && !s.exceeded(call, granted) && s.mayBeGarbage(call) {
		return
	}
	for _, i := range call.completions {
		e := s.history.at(i)
		s.inserted = append(s.inserted, insertedEvent{
			before: call.request + 1,
			event:  Event{Op: FreeComplete, Time: units.Nanos(request.time), Slot: s.slotOf(e), Stream: s.streams[e.stream]},
		})
		if e.action == actionFree {
			e.action = actionFreeRequested
		} else {
			e.action = actionNone
		}
	}
}
