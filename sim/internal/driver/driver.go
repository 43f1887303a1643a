// Package driver models a device's memory driver: an address space, a physical capacity, and the
// host time that each call takes.
//
// It gives out regions, which have memory behind them from the start, and ranges, which are only
// addresses until pages are mapped into them.
package driver

import (
	"fmt"
	"math"

	"github.com/tidwall/btree"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/backend"
	"github.com/allocsim/allocsim/units"
)

// Clock is the host that the driver charges.
type Clock interface {
	// Stall keeps the host busy.
	Stall(units.Nanos)
	// Drain keeps the host waiting until the device is idle.
	Drain()
}

// Call is a kind of request for memory or addresses.
type Call uint8

// The calls that a Script answers.
const (
	CallAlloc Call = iota
	CallReserve
	CallMap
)

// Script answers in place of the model's own choices, from a recording.
type Script interface {
	// Answer says whether a call that fits the capacity is granted and, for a region or a range,
	// at which address; 0 leaves the choice to the driver. held is what is held before the call.
	Answer(call Call, size, held units.Bytes) (address units.Address, granted bool)
}

// Config describes a driver.
type Config struct {
	Hardware *hw.Profile
	Capacity units.Bytes
	// Limit is a cap below the capacity that the driver enforces for the policy, or 0.
	Limit units.Bytes
	Clock Clock
	// Script and OnRelease may be nil. OnRelease is told of memory that leaves its addresses.
	Script    Script
	OnRelease func(units.Extent)
	// Real, if set, also makes each call that the model accepts. Its addresses and refusals hold.
	Real backend.Memory
}

// Counters counts the calls that succeeded.
type Counters struct {
	// Allocs counts regions and maps, Frees their reverses, and Calls every call.
	Allocs, Frees, Calls int64
}

// Fault is the panic value for a call that no real driver would accept.
type Fault = backend.Fault

func fault(format string, args ...any) {
	panic(Fault("driver: " + fmt.Sprintf(format, args...)))
}

// Driver is one device's driver.
type Driver struct {
	Counters
	config Config
	spaces btree.Map[units.Address, *space]
	// layout chooses the addresses below floor. Any other that the driver chooses ends at cursor.
	layout  *layout
	floor   units.Address
	cursor  units.Address
	created int64
	held    units.Bytes
	peak    units.Bytes
	recent  units.Bytes
}

// New returns a driver that has given nothing out.
func New(config Config) *Driver { return &Driver{config: config, cursor: firstAddress} }

// Held returns the bytes given out.
func (d *Driver) Held() units.Bytes { return d.held }

// Peak returns the most bytes that were given out at once.
func (d *Driver) Peak() units.Bytes { return max(d.peak, d.recent) }

// RecentPeak returns the most bytes given out at once since Mark.
func (d *Driver) RecentPeak() units.Bytes { return d.recent }

// Mark starts RecentPeak again from the present.
func (d *Driver) Mark() { d.peak, d.recent = d.Peak(), d.held }

// Available returns how many more bytes can be given out.
func (d *Driver) Available() units.Bytes {
	ceiling := d.config.Capacity
	if d.config.Limit > 0 {
		ceiling = min(ceiling, d.config.Limit)
	}
	return max(ceiling-d.held, 0)
}

// Alloc gives out a region.
func (d *Driver) Alloc(asked units.Bytes) (units.Address, error) {
	size := d.wholePages(asked)
	if err := d.admit(size, size); err != nil {
		return 0, err
	}
	region, err := d.open(CallAlloc, size)
	if err != nil {
		return 0, err
	}
	region.add(region.Extent)
	region.slack = size - asked
	d.took(size, d.config.Hardware.Costs.Alloc.At(size))
	return region.Address, nil
}

// Free takes a region back.
func (d *Driver) Free(address units.Address) {
	region := d.remove(address)
	if region == nil || region.virtual {
		fault("Free of %v, where no region starts", address)
	}
	d.gave(region.Extent, d.config.Hardware.Costs.Free.At(region.Size))
	if d.config.Real != nil {
		d.config.Real.Free(address)
	}
}

// Reserve gives out a range.
func (d *Driver) Reserve(size units.Bytes) (units.Address, error) {
	size = d.wholePages(size)
	reserved, err := d.open(CallReserve, size)
	if err != nil {
		return 0, err
	}
	d.charge(d.config.Hardware.Costs.Reserve.At(size))
	return reserved.Address, nil
}

// Unreserve takes an empty range back.
func (d *Driver) Unreserve(address units.Address) {
	reserved := d.remove(address)
	if reserved == nil || !reserved.virtual || reserved.mapped > 0 {
		fault("Unreserve of %v, where no empty range starts", address)
	}
	d.charge(0)
	if d.config.Real != nil {
		d.config.Real.Unreserve(address)
	}
}

// Map puts memory behind part of a range.
func (d *Driver) Map(extent units.Extent, page units.Bytes) error {
	target := d.rangeAt("Map", extent, page)
	if err := d.admit(extent.Size, target.mapped+extent.Size); err != nil {
		return err
	}
	if target.clipped && extent.End() > target.End() {
		return fmt.Errorf("%w: the recorded range at %v has no addresses left", hw.ErrOutOfMemory, target.Address)
	}
	if _, granted := d.ask(CallMap, extent.Size); !granted {
		return errRecorded
	}
	if d.config.Real != nil {
		if err := d.config.Real.Map(extent, page); err != nil {
			return err
		}
	}
	target.add(extent)
	target.handles.add(handleRow{Extent: extent, size: page})
	d.took(extent.Size, MapCost(&d.config.Hardware.Costs, extent.Size, page))
	return nil
}

// Unmap takes back the memory behind part of a range.
func (d *Driver) Unmap(extent units.Extent, page units.Bytes) {
	source := d.rangeAt("Unmap", extent, page)
	source.remove(extent)
	var cost units.Nanos
	for _, row := range source.handles.take(extent, page) {
		cost = min(cost+UnmapCost(&d.config.Hardware.Costs, row.Size, row.size), longestCost)
	}
	d.gave(extent, cost)
	if d.config.Real != nil {
		d.config.Real.Unmap(extent)
	}
}

// Remap moves memory to other addresses without copying it.
func (d *Driver) Remap(from units.Extent, to units.Address, page units.Bytes) {
	target := units.Extent{Address: to, Size: from.Size}
	source, destination := d.rangeAt("Remap", from, page), d.rangeAt("Remap", target, page)
	source.remove(from)
	destination.add(target)
	costs, cost := &d.config.Hardware.Costs, units.Nanos(0)
	for _, row := range source.handles.take(from, page) {
		row.Address = to.Add(row.Address.Sub(from.Address))
		destination.handles.add(row)
		cost = min(cost+perPage(row.Size/row.size, costs.Unmap.At(row.size)+costs.Map.At(row.size)), longestCost)
	}
	d.released(from)
	d.charge(cost)
	if d.config.Real != nil {
		d.config.Real.Remap(from, to)
	}
}

// MapCost is the time to create and map size bytes in pages.
func MapCost(costs *hw.Costs, size, page units.Bytes) units.Nanos {
	return perPage(size/page, costs.Create.At(page)+costs.Map.At(page))
}

// UnmapCost is the time to unmap and release size bytes in pages.
func UnmapCost(costs *hw.Costs, size, page units.Bytes) units.Nanos {
	return perPage(size/page, costs.Unmap.At(page)+costs.Release.At(page))
}

// longestCost caps a call's cost, so that an absurd one does not wrap round and the clock sees it for what it is.
const longestCost = math.MaxInt64 / 2

func perPage(pages units.Bytes, cost units.Nanos) units.Nanos {
	if cost > 0 && units.Nanos(pages) > longestCost/cost {
		return longestCost
	}
	return units.Nanos(pages) * cost
}

var errRecorded = fmt.Errorf("%w: the recorded driver did not grant this", hw.ErrOutOfMemory)

func (d *Driver) wholePages(size units.Bytes) units.Bytes {
	if size <= 0 {
		fault("request for %d bytes", int64(size))
	}
	return size.RoundUp(d.config.Hardware.PageSize)
}

// admit tests size more bytes, which make a region of regionSize, against the device's limits.
func (d *Driver) admit(size, regionSize units.Bytes) error {
	c := &d.config
	switch most := c.Hardware.MaxRegionSize; {
	case most > 0 && regionSize > most:
		return &oversize{size: regionSize, most: most}
	case size <= d.Available():
		return nil
	case c.Limit > 0 && c.Limit < c.Capacity:
		return &shortage{asked: size, held: d.held, bound: c.Limit, name: "limit"}
	}
	return &shortage{asked: size, held: d.held, bound: c.Capacity, name: "capacity"}
}

// The refusals are formatted only when read, since policies under pressure meet many and report few.

type oversize struct{ size, most units.Bytes }

func (*oversize) Unwrap() error { return hw.ErrOutOfMemory }

func (o *oversize) Error() string {
	return fmt.Sprintf("%v: a region of %v is above the device's max_region_size of %v", hw.ErrOutOfMemory, o.size, o.most)
}

type tooManyRegions int

func (tooManyRegions) Unwrap() error { return hw.ErrOutOfMemory }

func (most tooManyRegions) Error() string {
	return fmt.Sprintf("%v: the device's max_regions of %d are all in use", hw.ErrOutOfMemory, int(most))
}

type shortage struct {
	asked, held, bound units.Bytes
	name               string
}

func (s *shortage) Unwrap() error { return hw.ErrOutOfMemory }

func (s *shortage) Error() string {
	return fmt.Sprintf("%v: %v more on top of the %v held would pass the %s of %v",
		hw.ErrOutOfMemory, s.asked, s.held, s.name, s.bound)
}

func (d *Driver) ask(call Call, size units.Bytes) (units.Address, bool) {
	if d.config.Script == nil {
		return 0, true
	}
	return d.config.Script.Answer(call, size, d.held)
}

func (d *Driver) took(size units.Bytes, cost units.Nanos) {
	d.held += size
	d.recent = max(d.recent, d.held)
	d.Allocs++
	d.charge(cost)
}

func (d *Driver) gave(extent units.Extent, cost units.Nanos) {
	d.held -= extent.Size
	d.Frees++
	d.released(extent)
	d.charge(cost)
}

// released waits for the device, whose queued work may still use the extent.
func (d *Driver) released(extent units.Extent) {
	d.config.Clock.Drain()
	if d.config.OnRelease != nil {
		d.config.OnRelease(extent)
	}
}

func (d *Driver) charge(cost units.Nanos) {
	d.Calls++
	d.config.Clock.Stall(cost)
}
