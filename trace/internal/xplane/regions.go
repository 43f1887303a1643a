package xplane

import (
	"maps"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/xlapool"
	"github.com/allocsim/allocsim/trace/internal/ledger"
	"github.com/allocsim/allocsim/units"
)

const (
	// cudaPage is the granule of the regions in a GPU's profile.
	cudaPage = 2 * units.MiB
	// digits is the relative error of the profile's fragmentation, which passes through "%g".
	digits = 1e-5
	// probes is about how many events are checked after each new region, and across the profile.
	probes = 32
	// mostRegions ends the search in a profile that is not of a doubling pool.
	mostRegions = 256
	// mostRefusals is how often the driver may have refused the first region. Each refusal takes a
	// tenth off its size, so this reaches down to 4% of the limit.
	mostRefusals = 32
)

// memoryEvent is an allocation or a free in a profile.
type memoryEvent struct {
	ledger.Entry
	// Fragmentation is the share of the pool's free bytes that lie outside its largest free chunk,
	// after the event. It is NaN if none are free, and negative if the profile does not have it.
	Fragmentation float64
}

// poolRegion is a region, and the index of the allocation that it was added for.
type poolRegion struct {
	units.Extent
	Event int
}

// rebuiltPool is what a profile shows of its pool.
type rebuiltPool struct {
	// Preallocated is the likelier mode.
	Preallocated bool
	// Regions are all the regions, or nil unless the profile confirms them.
	Regions []poolRegion
	// Refused says that one of them is smaller than XLA first asked for, so the device was full.
	Refused bool
}

// rebuildPool finds the regions of a profile that begins with an empty pool. It follows the growth rule
// in each mode, taking an allocation outside all regions for the base of a new one, and keeps
// the layout only if the recorded fragmentation, which depends on every free byte, bears it out.
func rebuildPool(events []memoryEvent, limit units.Bytes) (pool rebuiltPool, ok bool) {
	// The size of a first region shows only later, so each size that it may have is tried in turn.
	for refusals := range mostRefusals {
		for _, preallocate := range []bool{true, false} {
			if !preallocate && refusals > 0 {
				continue
			}
			l := layout{growth: xlapool.NewGrowth(limit, cudaPage, preallocate), refusals: refusals, live: map[units.Address]units.Bytes{}}
			if !l.follow(events) {
				continue
			}
			if l.confirmed {
				return rebuiltPool{Preallocated: preallocate, Regions: l.regions, Refused: l.refused}, true
			}
			if !ok {
				pool, ok = rebuiltPool{Preallocated: preallocate}, true
			}
		}
	}
	return pool, ok
}

// layout is one guess at the pool, followed through the events.
type layout struct {
	growth   xlapool.Growth
	refusals int // how many more sizes to pass over
	refused  bool
	regions  []poolRegion
	live     map[units.Address]units.Bytes
	// checks counts the events with some fragmentation that were checked since the last region came;
	// confirmed says that one of them depended on that region's size.
	checks    int
	confirmed bool
}

func (l *layout) follow(events []memoryEvent) bool {
	stride := len(events)/probes + 1
	for i := range events {
		e := &events[i]
		if e.Kind == ledger.Free {
			delete(l.live, e.Address)
		} else if l.live[e.Address] = e.Held; !l.covers(e) && !l.grow(e, i) {
			return false
		}
		if e.Fragmentation != 0 && l.checks < probes || i%stride == 0 {
			if !l.agrees(e) {
				return false
			}
			if e.Fragmentation != 0 {
				l.checks++
			}
			l.confirmed = l.confirmed || e.Fragmentation > 0 || math.IsNaN(e.Fragmentation)
		}
	}
	return true
}

func (l *layout) covers(e *memoryEvent) bool {
	return slices.ContainsFunc(l.regions, func(r poolRegion) bool {
		return r.Address <= e.Address && e.Address < r.End() && e.Held <= r.End().Sub(e.Address)
	})
}

func (l *layout) grow(e *memoryEvent, index int) bool {
	if len(l.regions) == mostRegions {
		return false
	}
	l.checks, l.confirmed = 0, false
	for size := range l.growth.Sizes(e.Size.RoundUp(xlapool.Granule)) {
		l.refusals--
		if l.refusals < 0 && l.try(poolRegion{Extent: units.Extent{Address: e.Address, Size: size}, Event: index}, e) {
			l.growth.Add(size)
			return true
		}
		l.refused = true
	}
	return false
}

// try keeps a new region if the event that it was added for bears it out.
func (l *layout) try(region poolRegion, e *memoryEvent) bool {
	overlaps := func(r poolRegion) bool { return r.Address < region.End() && region.Address < r.End() }
	if region.Size < e.Held || slices.ContainsFunc(l.regions, overlaps) {
		return false
	}
	if l.regions = append(l.regions, region); l.agrees(e) {
		return true
	}
	l.regions = l.regions[:len(l.regions)-1]
	return false
}

// agrees reports whether the layout has the fragmentation that the event records.
func (l *layout) agrees(e *memoryEvent) bool {
	if e.Fragmentation < 0 {
		return true
	}
	var free, largest units.Bytes
	addresses := slices.Sorted(maps.Keys(l.live))
	for _, region := range l.regions {
		from := region.Address
		hole := func(to units.Address) { free, largest = free+to.Sub(from), max(largest, to.Sub(from)) }
		first, _ := slices.BinarySearch(addresses, region.Address)
		for _, address := range addresses[first:] {
			if address >= region.End() {
				break
			}
			hole(address)
			from = address.Add(l.live[address])
		}
		hole(region.End())
	}
	if free == 0 {
		return math.IsNaN(e.Fragmentation)
	}
	return math.Abs(float64(free-largest)/float64(free)-e.Fragmentation) <= digits*e.Fragmentation
}

// fillsLimit reports whether the pool is as large as its limit, in a profile that may begin
// mid-run. An allocation either leaves the free bytes outside the largest chunk as they were, or
// lowers them by its own size. Those bytes follow from the fragmentation and the pool's size, so
// they behave this way only if the limit is the true size.
func fillsLimit(events []memoryEvent, limit units.Bytes) bool {
	votes := 0
	for i := 1; i < len(events); i++ {
		was, is := &events[i-1], &events[i]
		if is.Kind != ledger.Alloc || !(was.Fragmentation > 0 && is.Fragmentation > 0) {
			continue
		}
		others := func(e *memoryEvent) float64 { return e.Fragmentation * float64(limit-e.Total) }
		held, noise, taken := float64(is.Held), 2*digits*others(was), others(was)-others(is)
		switch {
		case min(held, held*was.Fragmentation) < 100*noise: // too small a change to tell
		case math.Abs(taken) <= noise || math.Abs(taken-held) <= noise:
			votes++
		default:
			votes--
		}
	}
	return votes > 0
}
