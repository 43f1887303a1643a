package snapshot

import (
	"cmp"
	"fmt"
	"math"

	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Memory runs out in two ways: the driver has no more to give (the capacity), or the allocator
// reaches the limit that per_process_memory_fraction sets. A snapshot stores neither.

// driverReserve is how much a driver may report as free beyond a request that it refuses: it
// keeps some for page tables and rounding.
const driverReserve = 32 * units.MiB

// driverDemand returns the most that a request may have asked of the driver.
func driverDemand(settings *dump.Settings, request *dump.Entry) units.Bytes {
	rounded := roundedSize(settings, request)
	if settings.Expandable && !isSmall(rounded) {
		return max(rounded.RoundUp(settings.LargeSegment), settings.Segment(rounded))
	}
	return settings.Segment(rounded)
}

// hitLimit reports whether a failed request would have fitted the device, so that the limit refused it.
func hitLimit(settings *dump.Settings, oom *dump.Entry) bool {
	free, _ := oom.DeviceFree()
	return free >= driverDemand(settings, oom)+driverReserve
}

// lastFailure returns what the last oom entry says by itself, or nil if there is none.
func lastFailure(history *dump.History) *model.OOM {
	for i := history.Len() - 1; i >= 0; i-- {
		if e := history.At(i); e.Action == dump.OOM {
			free, _ := e.DeviceFree()
			return &model.OOM{Size: e.Size, DeviceFree: free}
		}
	}
	return nil
}

// findCapacity returns the last failure, and the capacity that the driver's last refusal shows.
func findCapacity(settings *dump.Settings, episodes []episode, peak units.Bytes, warn warnFunc) (last *model.OOM, capacity units.Bytes) {
	for _, ep := range episodes {
		if !ep.failed() {
			continue
		}
		free, known := ep.request.DeviceFree()
		last = &model.OOM{Size: ep.request.Size, PoolBytes: ep.heldAfter, DeviceFree: free}
		if known && !hitLimit(settings, ep.request) {
			// Whatever the driver reported, it had less than was asked for.
			capacity = min(ep.heldAfter+min(free, driverDemand(settings, ep.request)-1), units.MaxBytes)
		}
	}
	switch {
	case capacity == 0:
	case capacity < peak:
		warn("When memory ran out the driver could give %v, but the run reserved %v at another time, so something else took memory meanwhile. "+
			"A replay has the smaller figure throughout unless you give --capacity.", capacity, peak)
	default:
		warn("When memory ran out the driver could give %v, which is taken for the capacity unless you give --capacity.", capacity)
	}
	return last, capacity
}

// findLimit brackets the limit, if a failure or a garbage collection shows that there was one: it
// lay below the second result. The first is the least under which the allocator would act the same.
func findLimit(settings *dump.Settings, episodes []episode, growth growth, warn warnFunc) (limit, below units.Bytes) {
	const none = units.MaxBytes
	belowFailure, belowGC, heldWithoutGC := none, none, growth.heldWithoutGC
	for _, ep := range episodes {
		if ep.failed() && hitLimit(settings, ep.request) {
			held := ep.heldAfter
			if ep.fitsOversize { // In a private pool, releasing too few oversize segments is not followed by a retry.
				held = ep.heldBefore
			}
			belowFailure = min(belowFailure, held+settings.Segment(ep.request.Size))
		}
		if ep.provesGC() {
			belowGC, heldWithoutGC = min(belowGC, limitWithoutGC(settings, ep.heldBefore)), max(heldWithoutGC, ep.heldWithIdle)
		}
	}
	if below = min(belowFailure, belowGC); below == none {
		return 0, 0
	}
	for _, granted := range append(growth.granted, limitWithoutGC(settings, heldWithoutGC)) {
		if granted < below { // More than that may have been granted before the program set its fraction.
			limit = max(limit, granted)
		}
	}
	limit = cmp.Or(limit, below-1)
	for _, ep := range episodes {
		if ep.cause == byPressure && len(ep.releases) > 0 && !ep.fitsGC && ep.needed(settings) > limit {
			below = min(below, ep.needed(settings))
		}
	}
	sign, low, high := "ran out of memory while the device had room. It may have been a memory fraction, the driver or the system", limit.String(), below.String()
	if belowFailure == none {
		sign = "collected garbage, so it had a memory fraction"
	}
	if low == high {
		low, high = fmt.Sprintf("%d B", int64(limit)), fmt.Sprintf("%d B", int64(below))
	}
	warn("The run %s. The snapshot shows only that the limit lay between %s and %s; "+
		"the lower figure is taken for it unless you give --limit.", sign, low, high)
	return limit, below
}

// limitWithoutGC returns the least limit under which no garbage is collected while so much is held.
func limitWithoutGC(settings *dump.Settings, held units.Bytes) units.Bytes {
	threshold := settings.GCThreshold
	if threshold == 0 {
		return 0
	}
	limit := units.Bytes(min(math.Ceil(float64(held)/threshold), float64(units.MaxBytes)))
	if units.Bytes(threshold*float64(limit)) < held {
		limit++
	}
	return limit
}
