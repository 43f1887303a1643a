package trace

import (
	"cmp"
	"fmt"
	"math"

	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/units"
)

// driverReserve is how much a driver may report as free beyond a request that it refuses: it
// keeps some for page tables and rounding.
const driverReserve = 32 * units.MiB

// failure returns what a call that ran out of memory shows, or nil for any other call.
func (s *snapshot) failure(call *allocatorCall) *OOM {
	if call.request < 0 || s.history.at(call.request).action != actionOOM {
		return nil
	}
	e := s.history.at(call.request)
	oom := &OOM{Size: e.size, PoolBytes: call.heldAfter}
	if e.address != unknownDeviceFree {
		oom.DeviceFree = units.Bytes(e.address)
	}
	return oom
}

// hitLimit reports whether a failed request would have fitted the device, so that a memory
// fraction must have refused it.
func (s *snapshot) hitLimit(call *allocatorCall, oom *OOM) bool {
	return oom.DeviceFree >= s.demand(s.history.at(call.request))+driverReserve
}

// findCapacity takes the capacity from the last failure that the driver caused.
func (h *callHistory) findCapacity() {
	recorded := &h.header.Recorded
	for i := range h.calls {
		call := &h.calls[i]
		oom := h.failure(call)
		if oom == nil {
			continue
		}
		request := h.history.at(call.request)
		if recorded.OOM = oom; request.address != unknownDeviceFree && !h.hitLimit(call, oom) {
			// Whatever the driver reported, it did not give what was asked for.
			recorded.Capacity = min(oom.PoolBytes+min(oom.DeviceFree, h.demand(request)-1), units.MaxBytes)
		}
	}
	switch {
	case recorded.Capacity == 0:
	case recorded.Capacity < recorded.PeakPoolBytes:
		input.Warnf(&h.header, "When memory ran out the driver could give %v, but the run reserved %v at another time, so something else took memory meanwhile. "+
			"A replay has the smaller figure throughout unless you give --capacity.", recorded.Capacity, recorded.PeakPoolBytes)
	default:
		input.Warnf(&h.header, "When memory ran out the driver could give %v, which is taken for the capacity unless you give --capacity.", recorded.Capacity)
	}
}

// findLimit brackets the memory fraction, if one caused a failure or let garbage be collected.
// Its low end is the least limit under which the allocator would have done just the same.
func (h *callHistory) findLimit() {
	const none = units.MaxBytes
	below, spared, sign := none, h.spared, "ran out of memory while the device had room"
	for i := range h.calls {
		call := &h.calls[i]
		if oom := h.failure(call); oom != nil && h.hitLimit(call, oom) {
			tested := oom.PoolBytes
			if len(call.releases) > 0 && h.mayBeOversize(call) {
				tested = call.held // In a private pool, too few oversize segments are not followed by a retry.
			}
			below = min(below, tested+h.settings.Segment(oom.Size))
		}
	}
	if below == none {
		sign = "collected garbage"
	}
	for i := range h.calls {
		if call := &h.calls[i]; h.provesCollection(call) {
			below, spared = min(below, h.limitForThreshold(call.held)), max(spared, call.spared)
		}
	}
	if below == none {
		return
	}
	// A fraction may have been set mid-run, so what was granted beyond a refusal does not count.
	var limit units.Bytes
	for _, grant := range append(h.grants, h.startGrant(), h.limitForThreshold(spared)) {
		if grant < below {
			limit = max(limit, grant)
		}
	}
	limit = cmp.Or(limit, below-1)
	for i := range h.calls {
		if call := &h.calls[i]; call.cause == byPressure && len(call.releases) > 0 && !h.mayBeGarbage(call) {
			if refused := h.tested(call); refused > limit {
				below = min(below, refused)
			}
		}
	}
	h.header.Recorded.Limit, h.header.Recorded.LimitBelow = limit, below
	low, high := limit.String(), below.String()
	if low == high {
		low, high = fmt.Sprintf("%d B", int64(limit)), fmt.Sprintf("%d B", int64(below))
	}
	input.Warnf(&h.header, "The run %s, so it had a memory fraction. The snapshot shows only that the limit lay between %s and %s; "+
		"the lower figure is taken for it unless you give --limit.", sign, low, high)
}

// limitForThreshold returns the least limit under which no garbage is collected while so much is held.
func (h *callHistory) limitForThreshold(held units.Bytes) units.Bytes {
	threshold := h.settings.gcThreshold
	if threshold == 0 {
		return 0
	}
	limit := units.Bytes(min(math.Ceil(float64(held)/threshold), float64(units.MaxBytes)))
	if units.Bytes(threshold*float64(limit)) < held {
		limit++
	}
	return limit
}

// startGrant is what the limit must have allowed before the history. Mapping whole pages can go
// beyond the limit, by less than a page.
func (s *snapshot) startGrant() units.Bytes {
	if s.settings.expandable {
		return s.header.Start.PoolBytes - s.settings.LargeSegment
	}
	return s.header.Start.PoolBytes
}

// noteLastFailure fills in what is known of a failure where the layout is not.
func (s *snapshot) noteLastFailure() {
	for i := s.history.length - 1; i >= 0 && s.header.Recorded.OOM == nil; i-- {
		s.header.Recorded.OOM = s.failure(&allocatorCall{request: i})
	}
}
