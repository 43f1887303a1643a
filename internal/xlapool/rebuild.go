package xlapool

import (
	"maps"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/ledger"
	"github.com/allocsim/allocsim/units"
)

const (
	// cudaPage is the granule of the regions in a GPU's profile.
	cudaPage = 2 * units.MiB
	// digits is the relative error of the profile's fragmentation, which passes through "%g".
	digits = 1e-5
	// probes is about how many events of a region's time, and of the whole profile, are checked.
	probes = 32
	// mostRegions ends the search in a profile that is not of a doubling pool.
	mostRegions = 256
	// mostRefusals takes a first region down to 4% of the limit.
	mostRefusals = 32
)

// Event is an allocation or a free in a profile.
type Event struct {
	ledger.Entry
	// Fragmentation is the share of the pool's free bytes that lie outside its largest free chunk,
	// after the event. It is NaN if none are free, and negative if the profile does not have it.
	Fragmentation float64
}

// Region is a region, and the index of the allocation that it was added for.
type Region struct {
	units.Extent
	Event int
}

// Pool is what a profile shows of its pool.
type Pool struct {
	// Preallocated is the likelier mode.
	Preallocated bool
	// Regions are all the regions, or nil unless the profile confirms them.
	Regions []Region
	// Refused says that one of them is smaller than XLA first asked for, so the device was full.
	Refused bool
}

// Rebuild finds the regions of a profile that begins with an empty pool. It follows the growth rule
// in each mode, taking an allocation outside all regions for the base of a new one, and keeps
// the layout only if the recorded fragmentation, which depends on every free byte, bears it out.
func Rebuild(events []Event, limit units.Bytes) (pool Pool, ok bool) {
	// The size of a first region shows only later, so each size that it may have is tried in turn.
	for refusals := range mostRefusals {
		for _, preallocate := range []bool{true, false} {
			if !preallocate && refusals > 0 {
				continue
			}
			l := layout{growth: NewGrowth(limit, cudaPage, preallocate), refusals: refusals, live: map[units.Address]units.Bytes{}}
			if !l.follow(events) {
				continue
			}
			if l.confirmed {
				return Pool{Preallocated: preallocate, Regions: l.regions, Refused: l.refused}, true
			}
			if !ok {
				pool, ok = Pool{Preallocated: preallocate}, true
			}
		}
	}
	return pool, ok
}

type layout struct {
	growth   Growth
	refusals int // how many more sizes to pass over
	refused  bool
	regions  []Region
	live     map[units.Address]units.Bytes
	// checks counts the telling events checked since the last region came; confirmed says that
	// one of them depended on that region's size.
	checks    int
	confirmed bool
}

func (l *layout) follow(events []Event) bool {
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

func (l *layout) covers(e *Event) bool {
	return slices.ContainsFunc(l.regions, func(r Region) bool {
		return r.Address <= e.Address && e.Address < r.End() && e.Held <= r.End().Sub(e.Address)
	})
}

func (l *layout) grow(e *Event, index int) bool {
	if len(l.regions) == mostRegions {
		return false
	}
	l.checks, l.confirmed = 0, false
	for size := range l.growth.Sizes(e.Size.RoundUp(Granule)) {
		l.refusals--
		if l.refusals < 0 && l.try(Region{Extent: units.Extent{Address: e.Address, Size: size}, Event: index}, e) {
			l.growth.Add(size)
			return true
		}
		l.refused = true
	}
	return false
}

// try keeps a new region if the event that it was added for bears it out.
func (l *layout) try(region Region, e *Event) bool {
	overlaps := func(r Region) bool { return r.Address < region.End() && region.Address < r.End() }
	if region.Size < e.Held || slices.ContainsFunc(l.regions, overlaps) {
		return false
	}
	if l.regions = append(l.regions, region); l.agrees(e) {
		return true
	}
	l.regions = l.regions[:len(l.regions)-1]
	return false
}

func (l *layout) agrees(e *Event) bool {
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

// FillsLimit reports whether the pool is as large as its limit, in a profile that may begin
// mid-run. An allocation comes out of the largest free chunk or out of the others, and leaves
// the rest as it was; worked out from the fragmentation, that holds only for the true size.
func FillsLimit(events []Event, limit units.Bytes) bool {
	votes := 0
	for i := 1; i < len(events); i++ {
		was, is := &events[i-1], &events[i]
		if is.Kind != ledger.Alloc || !(was.Fragmentation > 0 && is.Fragmentation > 0) {
			continue
		}
		others := func(e *Event) float64 { return e.Fragmentation * float64(limit-e.Total) }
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
