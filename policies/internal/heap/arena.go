package heap

import (
	"fmt"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/units"
)

// Arena is a row of offsets from 0, committed from the driver in whole pages as its top rises. A
// policy places blocks at offsets and asks the arena for their addresses. So its footprint means
// the same as any other policy's, and does not depend on spare capacity.
//
// Where the device limits the size of an address range, the arena goes on in another range every
// Span bytes. A contiguous block must not cross such a boundary.
//
// Invariants: Size <= Limit; the offsets below Mapped, which is Size in whole pages, have memory
// behind them. Nothing is asked of the driver before it is needed, so arenas can share one.
type Arena struct {
	// Limit is the most that the arena may hold, and LimitName says what set it, for the message
	// of a failure. The owner may lower Limit before the first block; the other fields it only reads.
	Limit     units.Bytes
	LimitName string

	Page, Span, Size, Mapped units.Bytes
	// Fixed says that the arena never shrinks.
	Fixed bool

	driver api.Driver
	// alignment divides the address of offset 0 and of every range boundary.
	alignment units.Bytes
	bases     []units.Address // by range
}

// ArenaOptions are embedded in the options of a policy that uses an Arena.
type ArenaOptions struct {
	Preallocate bool `option:"preallocate" help:"take all available memory at the start and keep it, instead of growing page by page"`
}

// baseAlignment is above any alignment that programs ask for. Addresses cost no memory, so a
// range is made that much longer where the device allows.
const baseAlignment = units.GiB

// NewArena returns an empty arena, or a full-sized one if it is preallocated.
func NewArena(env api.Env, o ArenaOptions) (*Arena, error) {
	a := &Arena{driver: env.Driver, Page: env.PageSize, alignment: baseAlignment, LimitName: "the capacity"}
	most := env.Capacity
	if env.Limit > 0 && env.Limit < most {
		most, a.LimitName = env.Limit, "the limit"
	}
	if a.Limit = most.RoundDown(a.Page); a.Limit < most {
		a.LimitName += ", in whole pages of " + a.Page.String()
	}
	a.Span = max(a.Limit, a.Page)
	if env.MaxRegionSize > 0 {
		a.alignment, a.Span = a.Page, min(a.Span, env.MaxRegionSize.RoundDown(a.Page))
	}
	if o.Preallocate {
		return a, a.Fix(min(a.Limit, a.driver.Available().RoundDown(a.Page)))
	}
	return a, nil
}

// Address returns the address of an offset below Size.
func (a *Arena) Address(offset units.Bytes) units.Address {
	if offset < a.Span {
		return a.bases[0].Add(offset)
	}
	return a.bases[offset/a.Span].Add(offset % a.Span)
}

// Aligns says whether every offset that is a multiple of alignment has such an address.
func (a *Arena) Aligns(alignment units.Bytes) bool { return a.alignment%alignment == 0 }

// UntilBoundary returns the bytes from an offset to the next range boundary above it.
func (a *Arena) UntilBoundary(offset units.Bytes) units.Bytes { return a.Span - offset%a.Span }

// MaxSize returns the size to which the arena could grow now.
func (a *Arena) MaxSize() units.Bytes {
	return min(a.Limit, a.Mapped+a.driver.Available().RoundDown(a.Page))
}

// Grow makes the offsets below top usable. If it fails, the arena holds what it held before.
func (a *Arena) Grow(top units.Bytes) error {
	if top > a.Limit {
		return a.overLimit(top)
	}
	before := a.Mapped
	for a.Mapped < top {
		if err := a.mapPages(min(top.RoundUp(a.Page)-a.Mapped, a.UntilBoundary(a.Mapped))); err != nil {
			a.unmapDownTo(before)
			return err
		}
	}
	a.Size = max(a.Size, top)
	return nil
}

func (a *Arena) overLimit(top units.Bytes) error {
	return fmt.Errorf("%w: the pool would need %v and can have %v (%s)", hw.ErrOutOfMemory, top, a.Limit, a.LimitName)
}

// TooLong is the failure of a contiguous block that is longer than the span.
func (a *Arena) TooLong(size units.Bytes) error {
	if a.Span < a.Limit {
		return fmt.Errorf("%w: a block of %v is above the %v that the device's max_region_size allows", hw.ErrOutOfMemory, size, a.Span)
	}
	return a.overLimit(size)
}

// Fix gives the arena one size for good.
func (a *Arena) Fix(size units.Bytes) error {
	if err := a.Grow(size); err != nil {
		return err
	}
	a.Limit, a.Fixed = size, true
	return nil
}

// Shrink gives the whole pages above top back to the driver.
func (a *Arena) Shrink(top units.Bytes) {
	if !a.Fixed && top < a.Size {
		a.Size = top
		a.unmapDownTo(top.RoundUp(a.Page))
	}
}

// mapPages extends the mapped part within one range.
func (a *Arena) mapPages(size units.Bytes) error {
	if int(a.Mapped/a.Span) == len(a.bases) {
		start, err := a.driver.Reserve(a.Span + max(a.alignment-a.Page, 0))
		if err != nil {
			return err
		}
		a.bases = append(a.bases, start.RoundUp(a.alignment))
	}
	if err := a.driver.Map(units.Extent{Address: a.Address(a.Mapped), Size: size}, a.Page); err != nil {
		return err
	}
	a.Mapped += size
	return nil
}

func (a *Arena) unmapDownTo(top units.Bytes) {
	for a.Mapped > top {
		from := max(top, (a.Mapped - 1).RoundDown(a.Span))
		a.driver.Unmap(units.Extent{Address: a.Address(from), Size: a.Mapped - from}, a.Page)
		a.Mapped = from
	}
}
