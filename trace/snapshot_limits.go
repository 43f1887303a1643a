package trace

import (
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
func (s *snapshot) findCapacity(calls []allocatorCall) {
	recorded := &s.header.Recorded
	for i := range calls {
		oom := s.failure(&calls[i])
		if oom == nil {
			continue
		}
		request := s.history.at(calls[i].request)
		if recorded.OOM = oom; request.address != unknownDeviceFree && !s.hitLimit(&calls[i], oom) {
			// Whatever the driver reported, it did not give what was asked for.
			recorded.Capacity = min(oom.PoolBytes+min(oom.DeviceFree, s.demand(request)-1), units.MaxBytes)
		}
	}
	if recorded.Capacity > 0 && recorded.Capacity < recorded.PeakPoolBytes {
		s.warn("When memory ran out the driver could give %v, but the run reserved %v at another time, so something else took memory meanwhile. "+
			"A replay has the smaller figure throughout unless you give --capacity.", recorded.Capacity, recorded.PeakPoolBytes)
	}
}

// findLimit brackets the memory fraction, if one caused a failure. It lies below all that was
// refused, and no lower than any growth that was granted.
func (s *snapshot) findLimit(calls []allocatorCall, grants []units.Bytes) {
	var refused units.Bytes
	for i := range calls {
		if oom := s.failure(&calls[i]); oom != nil && s.hitLimit(&calls[i], oom) {
			if wanted := oom.PoolBytes + s.settings.Segment(oom.Size); refused == 0 || wanted < refused {
				refused = wanted
			}
		}
	}
	if refused == 0 {
		return
	}
	// A fraction may have been set mid-run, so what was granted beyond a refusal does not count.
	var granted units.Bytes
	for _, grant := range append(grants, s.startGrant()) {
		if grant < refused {
			granted = max(granted, grant)
		}
	}
	if granted == 0 {
		granted = refused - 1
	}
	for i := range calls {
		if call := &calls[i]; call.cause == byPressure && len(call.releases) > 0 && !s.mayBeGarbage(call) {
			if wanted := call.held + s.settings.Segment(s.rounded(s.history.at(call.request))); wanted > granted {
				refused = min(refused, wanted)
			}
		}
	}
	s.header.Recorded.Limit, s.header.Recorded.LimitBelow = min(granted, units.MaxBytes), refused
	s.warn("The run ran out of memory while the device had room, so a memory fraction was the cause. The snapshot shows only that it lay "+
		"between %v and %v; the lower figure is used unless you give --limit.", granted, refused)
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
