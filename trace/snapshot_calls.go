package trace

import (
	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/units"
)

// allocatorCall is a stretch of entries in which the allocator released memory or ran out of it.
// It is either one request, or an empty_cache with whatever the next request did.
type allocatorCall struct {
	// releases are entries; completions are those of frees that ended just before or among them.
	releases, completions []int
	// request is the alloc or oom entry that ends the stretch, or -1 if something else does.
	request int
	// held is what the allocator had before the first release, and heldAfter at the end.
	held, heldAfter units.Bytes
	// grew: memory was obtained after the releases. triedFirst: some was obtained before them.
	grew, triedFirst bool
	// leftIdle: an idle segment of the default pool was kept. leftPending: a free is still pending.
	leftIdle, leftPending bool
	// spared is what was held after the releases if a large segment was still idle then, else 0.
	spared units.Bytes
	cause  releaseCause
}

// callHistory is the allocatorCalls of a history, and what the growth between them shows.
type callHistory struct {
	*snapshot
	calls []allocatorCall
	// grants are, for the requests that made the allocator grow, the bytes that it tested against
	// its limit: what it held, plus the nominal segment. granted is the most that it ever had or was granted.
	grants  []units.Bytes
	granted units.Bytes
	// spared is the most that was held when a request missed and garbage collection left idle segments alone.
	spared units.Bytes
	// collected says that garbage collection ran, which it does only under a limit.
	collected bool
}

type callScanner struct {
	callHistory
	current allocatorCall
	held    units.Bytes
	// beforeGrowth is held before the current request's growth.
	beforeGrowth units.Bytes
	blocks       []int // live ones, by region
	// idle counts the idle segments of the default pool, and idleLarge the large ones among them.
	idle, idleLarge, pending int
}

func (s *snapshot) scanCalls() *callHistory {
	c := &callScanner{held: s.header.Start.PoolBytes, blocks: make([]int, len(s.regions))}
	c.snapshot, c.granted = s, c.held
	for _, run := range s.start.runs {
		c.countIdle(run.region, 1)
	}
	for _, block := range s.older {
		c.countBlock(block.region, 1)
		if block.Pending {
			c.pending++
		}
	}
	for i := range s.history.length {
		c.scan(i, s.history.at(i))
	}
	c.end(-1)
	return &c.callHistory
}

func (c *callScanner) countIdle(index int32, change int) {
	if region := &c.regions[index]; !region.expandable && region.pool == 0 {
		c.idle += change
		if !region.small {
			c.idleLarge += change
		}
	}
}

func (c *callScanner) countBlock(region int32, change int) {
	if c.blocks[region] == 0 || c.blocks[region]+change == 0 {
		c.countIdle(region, -change)
	}
	c.blocks[region] += change
}

func (c *callScanner) scan(i int, e *snapshotEntry) {
	call := &c.current
	switch e.action {
	case actionAlloc:
		if call.grew {
			grant := c.beforeGrowth + c.settings.Segment(c.rounded(e))
			c.grants, c.granted = append(c.grants, grant), max(c.granted, grant)
		}
		c.end(i)
		c.countBlock(e.region, 1)
	case actionOOM:
		c.end(i)
	case actionFreeRequested:
		c.end(-1)
		c.pending++
	case actionFree:
		c.end(-1)
		c.countBlock(e.region, -1)
		if c.mayHaveWaited(i, e) {
			call.completions = append(call.completions, i)
		}
	case actionFreeCompleted:
		c.countBlock(e.region, -1)
		c.pending--
		call.completions = append(call.completions, i)
	case actionSegmentAlloc, actionSegmentMap:
		if !call.grew {
			call.grew, c.beforeGrowth = true, c.held
			if len(call.releases) == 0 && c.idleLarge > 0 && i > 0 {
				c.spared = max(c.spared, c.held)
			}
		}
		c.held += e.size
		c.countIdle(e.region, 1)
	case actionSegmentFree, actionSegmentUnmap:
		if len(call.releases) == 0 {
			call.held, call.triedFirst = c.held, call.grew
		}
		c.held -= e.size
		c.countIdle(e.region, -1)
		call.releases, call.grew = append(call.releases, i), false
		call.leftIdle, call.spared = c.idle > 0, 0
		if c.idleLarge > 0 {
			call.spared = c.held
		}
	}
}

// mayHaveWaited reports whether the two halves of a free, although they are neighbours, lie so
// far apart in time that a later call may have completed it.
func (c *callScanner) mayHaveWaited(i int, e *snapshotEntry) bool {
	const immediate = int64(10 * units.Microsecond)
	if i+1 == c.history.length {
		return false
	}
	second := c.history.at(i + 1)
	return second.action == actionNone && second.address == e.address && (second.time-e.time > immediate || second.stack != e.stack)
}

func (c *callScanner) end(request int) {
	call := &c.current
	if len(call.releases) == 0 && (request < 0 || c.history.at(request).action != actionOOM) {
		call.completions, call.grew = call.completions[:0], false
		return
	}
	if len(call.releases) == 0 {
		call.held, call.leftIdle = c.held, c.idle > 0
	}
	call.request, call.heldAfter, call.leftPending = request, c.held, c.pending > 0
	c.calls, c.current = append(c.calls, *call), allocatorCall{}
}

// tested returns what the allocator would have tested against its limit, had it grown for a
// call's request without releasing anything.
func (s *snapshot) tested(call *allocatorCall) units.Bytes {
	return call.held + s.settings.Segment(s.rounded(s.history.at(call.request)))
}

// demand returns the most that a request may have needed from the driver.
func (s *snapshot) demand(request *snapshotEntry) units.Bytes {
	rounded := s.rounded(request)
	if s.settings.expandable && rounded > torchconf.LargestSmall {
		return max(rounded.RoundUp(s.settings.LargeSegment), s.settings.Segment(rounded))
	}
	return s.settings.Segment(rounded)
}
