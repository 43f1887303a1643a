package serving

import (
	"cmp"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/units"
)

type virtualOptions struct {
	PageSize units.Bytes `option:"page_size" help:"size of a page, a power of two; 0 is the driver's, and a smaller one stands for a patched driver" max:"1GiB"`
	Tensors  string      `option:"tensors" help:"whether each layer's keys and values round up to pages apart, or all share one tensor" choices:"separate,shared"`
}

func (o *virtualOptions) Validate() error {
	if size := o.PageSize; size&(size-1) != 0 || size > 0 && size < 4*units.KiB {
		return options.Errorf("page_size", "option page_size must be a power of two from 4KiB up")
	}
	return nil
}

// virtualCache is vAttention's design (Prabhu et al., ASPLOS 2025): a request has addresses for the
// longest context, and the driver maps pages into them as it grows. As under vLLM 0.27, a request is
// admitted if all its tokens fit, and the newest is preempted when pages run out. Nothing is shared.
//
// A request's tensors all grow together, so one range stands for them, and gains a page for each at
// a time. Unlike vAttention, it maps nothing ahead or in the background, so every call delays a step.
type virtualCache struct {
	onDevice
	driver policies.Driver
	page   units.Bytes
	// stride is a page for each tensor.
	stride units.Bytes
	// ranges are those that ended requests have left, with nothing mapped.
	ranges []units.Address
}

func (o *virtualOptions) start(s *setup) (cache, error) {
	hardware := *s.Hardware
	page := cmp.Or(o.PageSize, hardware.PageSize)
	if page < hardware.PageSize {
		s.warnf("Pages of %v need a patched driver; each is taken to cost what the driver's page of %v does.", page, hardware.PageSize)
	}
	hardware.PageSize = page
	// The allocator is never asked for anything.
	direct, err := policies.Parse("direct")
	if err != nil {
		return nil, err
	}
	device, err := startDevice(s, direct, &hardware)
	if err != nil {
		return nil, err
	}
	c := &virtualCache{onDevice: device, driver: device.device.Driver(), page: page, stride: page}
	if o.Tensors == "separate" {
		c.stride *= units.Bytes(s.shard.Tensors())
	}
	return c, nil
}

func (c *virtualCache) bytesFor(tokens int) units.Bytes {
	return (units.Bytes(tokens) * c.tokenBytes).RoundUp(c.stride)
}

func (c *virtualCache) canHold(r *request) bool { return c.bytesFor(r.final-1) <= c.config.Capacity }

func (c *virtualCache) admit(r *request, chunk int, _ bool) bool {
	if c.bytesFor(r.length) > c.driver.Available() {
		return false
	}
	if last := len(c.ranges) - 1; last >= 0 {
		r.base, c.ranges = c.ranges[last], c.ranges[:last]
	} else {
		var err error
		if r.base, err = c.driver.Reserve(c.bytesFor(c.Settings.MaxModelLen)); err != nil {
			return false
		}
	}
	return c.grow(r, min(r.length, chunk))
}

func (c *virtualCache) grow(r *request, end int) bool {
	if end <= r.room {
		return true
	}
	mapped, wanted := c.bytesFor(r.room), c.bytesFor(end)
	if wanted-mapped > c.driver.Available() {
		return false
	}
	// Any other refusal is a limit of the device on its ranges, which no preemption would lift.
	if err := c.driver.Map(units.Extent{Address: r.base.Add(mapped), Size: wanted - mapped}, c.page); err != nil {
		c.fault = cmp.Or(c.fault, err)
		return false
	}
	r.room = int(wanted / c.tokenBytes)
	c.allocated += float64(wanted - mapped)
	return true
}

func (c *virtualCache) release(r *request) {
	c.driver.Unmap(units.Extent{Address: r.base, Size: c.bytesFor(r.room)}, c.page)
	c.ranges, r.room = append(c.ranges, r.base), 0
}

func (c *virtualCache) usage() usage { return c.usageOf(c.driver.Held()) }
