package trace

import (
	"slices"

	"github.com/allocsim/allocsim/internal/ledger"
	"github.com/allocsim/allocsim/internal/xlapool"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/units"
)

func readJAX(in *input.File, asked *int) (*Header, Source, error) {
	profile, err := readJAXProfile(in)
	if err != nil {
		return nil, nil, err
	}
	return profile.trace(asked)
}

func (p *jaxProfile) trace(asked *int) (*Header, Source, error) {
	header := &Header{}
	number, err := input.ChooseDevice(p.deviceUses(), asked, header)
	if err != nil {
		return nil, nil, err
	}
	device := p.devices[number]
	device.sort()
	entries := make([]ledger.Entry, len(device.events))
	for i := range entries {
		entries[i] = device.events[i].Entry
	}
	log := newProfileLog(entries, ledger.Has{Addresses: true, Totals: true}, header)
	header.Recorded.Hardware, header.Recorded.Limit = p.deviceName(number), device.limit
	regions := device.describePool(header, len(log.Older) == 0 && log.Gaps == 0)
	device.describeFailures(header, regions)
	header.Warnings = append(header.Warnings, p.warnings()...)

	var out input.Batcher
	for i, entry := range entries {
		log.addLost(&out, i)
		if len(regions) > 0 && regions[0].Event == i {
			out.Add(Event{Op: SegmentAlloc, Time: entry.Time, Address: regions[0].Address, Size: regions[0].Size})
			regions = regions[1:]
		}
		log.add(&out, i)
	}
	return header, out.Source(), nil
}

func (d *jaxDevice) sort() {
	ledger.Sort(d.events, func(e *xlapool.Event) *ledger.Entry { return &e.Entry }, true)
}

// describePool says what the profile shows of the allocator's settings and pool, and returns the
// regions if they are certain. whole says that every live block's allocation is in the profile.
func (d *jaxDevice) describePool(header *Header, whole bool) []xlapool.Region {
	var pool xlapool.Pool
	rebuilt := false
	if whole {
		pool, rebuilt = xlapool.Rebuild(d.events, d.limit)
	}
	recorded := &header.Recorded
	switch {
	case rebuilt:
		recorded.PeakPoolBytes = sizeOfRegions(pool.Regions, len(d.events))
	case xlapool.FillsLimit(d.events, d.limit):
		pool.Preallocated, recorded.PeakPoolBytes = true, d.limit.RoundDown(xlapool.Granule)
	}
	if !rebuilt && (len(header.Start.Blocks) > 0 || d.firstPeak > d.events[0].Total) {
		startsLate(header)
		header.Start.PoolBytes = recorded.PeakPoolBytes
		input.Warnf(header, "The profile starts mid-run, and does not show the layout of the pool at that time.")
	}
	if pool.Refused {
		recorded.Capacity = recorded.PeakPoolBytes
		input.Warnf(header, "The driver refused a region, so the %v that JAX got is taken as the capacity.", recorded.Capacity)
	}

	// Before June 2026 a preallocated pool was not partitioned; some builds collect garbage.
	preallocated := []string{"bfc", "bfc:spatial_partitioning=false"}
	growing := []string{"bfc:preallocate=false", "bfc:preallocate=false,garbage_collection=true"}
	if recorded.Policies = slices.Concat(growing, preallocated); pool.Preallocated {
		recorded.Policies = slices.Concat(preallocated, growing)
	}
	if recorded.PeakPoolBytes == 0 {
		input.Warnf(header, "The profile does not tell the size of the pool, nor for certain whether JAX preallocated it.")
	}
	return pool.Regions
}

func (d *jaxDevice) describeFailures(header *Header, regions []xlapool.Region) {
	if d.stalls > 0 {
		input.Warnf(header, "Requests that found no memory and waited for a free (%d) appear when they were served.", d.stalls)
	}
	if d.failures == 0 {
		return
	}
	before := slices.IndexFunc(d.events, func(e xlapool.Event) bool { return e.Time > d.lastFailure })
	if before < 0 {
		before = len(d.events)
	}
	header.Recorded.OOM = &OOM{Time: d.lastFailure, PoolBytes: sizeOfRegions(regions, before)}
	input.Warnf(header, "JAX ran out of memory after %d of the %d memory events. The size of the failed request is unknown: "+
		"the profile shows only its 10 s wait, so replays lack it. JAX's error message has the size.", before, len(d.events))
}

// sizeOfRegions adds up the regions that the pool had after so many events.
func sizeOfRegions(regions []xlapool.Region, events int) (size units.Bytes) {
	for _, region := range regions {
		if region.Event < events {
			size += region.Size
		}
	}
	return size
}
