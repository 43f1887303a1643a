package policies

import (
	"fmt"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/units"
)

// heap is one arena, committed from the driver in whole pages as its top rises. A policy places
// blocks at offsets from 0 and asks the heap for their addresses. So its footprint means the same
// as any other policy's, and does not depend on spare capacity.
//
// Where the device limits the size of a range, the arena goes on in another range every span
// bytes. A contiguous block must not cross such a seam.
//
// Invariants: size <= limit; the offsets below mapped, which is size in whole pages, have memory
// behind them. Nothing is asked of the driver before it is needed, so heaps can share one.
type heap struct {
	driver Driver
	page   units.Bytes
	// alignment divides the address of offset 0 and of every seam.
	alignment units.Bytes
	// span is the distance between seams, and so the most that a contiguous block can hold.
	span   units.Bytes
	limit  units.Bytes
	size   units.Bytes
	mapped units.Bytes
	// fixed heaps never shrink.
	fixed bool
	// bound names what sets the limit, for the message of a failure.
	bound string
	bases []units.Address // by range
}

// heapOptions are embedded in the options of a policy that uses a heap.
type heapOptions struct {
	Preallocate bool `option:"preallocate" help:"take all available memory at the start and keep it, instead of growing page by page"`
}

// heapAlignment is above any alignment that programs ask for. Addresses cost no memory, so a
// range is made that much longer where the device allows.
const heapAlignment = units.GiB

func newHeap(env Env, o heapOptions) (*heap, error) {
	h := &heap{driver: env.Driver, page: env.PageSize, alignment: heapAlignment, bound: "the capacity"}
	most := env.Capacity
	if env.Limit > 0 && env.Limit < most {
		most, h.bound = env.Limit, "the limit"
	}
	if h.limit = most.RoundDown(h.page); h.limit < most {
		h.bound += ", in whole pages of " + h.page.String()
	}
	h.span = max(h.limit, h.page)
	if env.MaxRegionSize > 0 {
		h.alignment, h.span = h.page, min(h.span, env.MaxRegionSize.RoundDown(h.page))
	}
	if o.Preallocate {
		return h, h.fix(min(h.limit, h.driver.Available().RoundDown(h.page)))
	}
	return h, nil
}

// address returns the address of an offset below size.
func (h *heap) address(offset units.Bytes) units.Address {
	if offset < h.span {
		return h.bases[0].Add(offset)
	}
	return h.bases[offset/h.span].Add(offset % h.span)
}

// aligns says whether every offset that is a multiple of alignment has such an address.
func (h *heap) aligns(alignment units.Bytes) bool { return h.alignment%alignment == 0 }

// untilSeam returns the bytes from an offset to the next seam above it.
func (h *heap) untilSeam(offset units.Bytes) units.Bytes { return h.span - offset%h.span }

// reach returns the size to which the heap could grow now.
func (h *heap) reach() units.Bytes {
	return min(h.limit, h.mapped+h.driver.Available().RoundDown(h.page))
}

// grow makes the offsets below top usable. If it fails, the heap holds what it held before.
func (h *heap) grow(top units.Bytes) error {
	if top > h.limit {
		return h.overLimit(top)
	}
	before := h.mapped
	for h.mapped < top {
		if err := h.mapPages(min(top.RoundUp(h.page)-h.mapped, h.untilSeam(h.mapped))); err != nil {
			h.unmapDownTo(before)
			return err
		}
	}
	h.size = max(h.size, top)
	return nil
}

func (h *heap) overLimit(top units.Bytes) error {
	return fmt.Errorf("%w: the pool would need %v and can have %v (%s)", hw.ErrOutOfMemory, top, h.limit, h.bound)
}

// overSpan is the failure of a contiguous block that is longer than the span.
func (h *heap) overSpan(size units.Bytes) error {
	if h.span < h.limit {
		return fmt.Errorf("%w: a block of %v is above the %v that the device's max_region_size allows", hw.ErrOutOfMemory, size, h.span)
	}
	return h.overLimit(size)
}

// fix gives the heap one size for good.
func (h *heap) fix(size units.Bytes) error {
	if err := h.grow(size); err != nil {
		return err
	}
	h.limit, h.fixed = size, true
	return nil
}

// shrink gives the whole pages above top back to the driver.
func (h *heap) shrink(top units.Bytes) {
	if !h.fixed && top < h.size {
		h.size = top
		h.unmapDownTo(top.RoundUp(h.page))
	}
}

// mapPages extends the mapped part within one range.
func (h *heap) mapPages(size units.Bytes) error {
	if int(h.mapped/h.span) == len(h.bases) {
		start, err := h.driver.Reserve(h.span + max(h.alignment-h.page, 0))
		if err != nil {
			return err
		}
		h.bases = append(h.bases, start.RoundUp(h.alignment))
	}
	if err := h.driver.Map(units.Extent{Address: h.address(h.mapped), Size: size}, h.page); err != nil {
		return err
	}
	h.mapped += size
	return nil
}

func (h *heap) unmapDownTo(top units.Bytes) {
	for h.mapped > top {
		from := max(top, (h.mapped - 1).RoundDown(h.span))
		h.driver.Unmap(units.Extent{Address: h.address(from), Size: h.mapped - from}, h.page)
		h.mapped = from
	}
}
