package hw

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/units"
)

// figureError is a fault in a figure, or between several. The first key is the likeliest culprit.
type figureError struct {
	keys []string
	err  error
}

func (e *figureError) Error() string { return e.keys[0] + ": " + e.err.Error() }

// Validate checks that the figures agree with each other and lie in the ranges that the simulator
// can compute with. Load and Parse have done so; it is for a profile made or changed in code.
func (p *Profile) Validate() error {
	if fault := p.fault(); fault != nil {
		return fmt.Errorf("hardware %q: %w", p.Name, fault)
	}
	return nil
}

// fields lists the figures that the device has.
func (p *Profile) fields() []field {
	if p.SRAM != nil {
		return fieldsOf(p, p.SRAM)
	}
	return slices.DeleteFunc(fieldsOf(p, &SRAM{}), func(f field) bool { return strings.HasPrefix(f.key, "sram.") })
}

func (p *Profile) fault() *figureError {
	for _, f := range p.fields() {
		if err := f.value.check(); err != nil {
			return &figureError{[]string{f.key}, err}
		}
	}
	power := p.Power
	rules := []struct {
		broken      bool
		keys, cause string
	}{
		{p.Alignment&(p.Alignment-1) != 0 || p.Alignment > units.GiB, "memory.alignment",
			"the alignment must be a power of two, up to 1 GiB"},
		{p.PageSize%p.Alignment != 0, "memory.page_size memory.alignment",
			fmt.Sprintf("the page size, %v, is not a multiple of the alignment, %v", p.PageSize, p.Alignment)},
		{p.PageSize&(p.PageSize-1) != 0, "memory.page_size", "the page size must be a power of two"},
		{p.Capacity < p.PageSize, "memory.capacity memory.total memory.page_size",
			fmt.Sprintf("the capacity, %v, is less than the page_size, %v", p.Capacity, p.PageSize)},
		{p.Capacity > p.TotalBytes, "memory.capacity memory.total",
			fmt.Sprintf("the capacity, %v, is above the total, %v", p.Capacity, p.TotalBytes)},
		{p.MaxRegionSize != 0 && p.MaxRegionSize < p.PageSize, "memory.max_region_size memory.page_size",
			fmt.Sprintf("the largest region, %v, is less than the page_size, %v", p.MaxRegionSize, p.PageSize)},
		{p.SRAM != nil && p.SRAM.Capacity < p.PageSize, "sram.capacity memory.page_size",
			fmt.Sprintf("the SRAM is smaller than memory.page_size, %v", p.PageSize)},
		{p.timeToMapAll() > float64(longestMapping), "costs.map costs.create costs.unmap costs.release memory.page_size memory.capacity",
			"mapping the whole memory page by page would take over a year"},
		{p.AchievedBandwidth > p.Bandwidth, "memory.achieved_bandwidth memory.bandwidth", "the achieved bandwidth is above the peak"},
		{p.AchievedOperations > p.PeakOperations, "compute.achieved_operations compute.peak_operations", "the achieved rate is above the peak"},
		{power.Idle == 0 && power != Power{}, "power.idle power.memory power.compute power.sram power.limit",
			"a power model needs an idle power above 0"},
		{power.Limit < power.Idle, "power.limit power.idle",
			fmt.Sprintf("the limit, %g W, is below the idle power, %g W", power.Limit, power.Idle)},
		{p.SRAM == nil && power.SRAM != 0, "power.sram", "the device has no [sram]"},
	}
	for _, rule := range rules {
		if rule.broken {
			return &figureError{strings.Fields(rule.keys), errors.New(rule.cause)}
		}
	}
	return nil
}

// longestMapping keeps a count of pages times their cost from overflowing.
const longestMapping = 365 * 24 * 3600 * units.Second

func (p *Profile) timeToMapAll() float64 {
	c, page := &p.Costs, p.PageSize
	return float64(p.Capacity/page) * float64(c.Create.At(page)+c.Map.At(page)+c.Unmap.At(page)+c.Release.At(page))
}
