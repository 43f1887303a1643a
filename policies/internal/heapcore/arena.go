package heapcore

import (
	"fmt"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/units"
)

// Arena is a row of offsets from 0, committed from the driver in whole pages as its top rises. A
// policy places blocks at offsets and asks the arena for their addresses. So its footprint means
// the same as any other policy's, and does not depend on spare capacity.
//
// The driver charges by the physical handle, so each growth is one handle. The price is that a
// handle can only go back whole.
//
// Where the device limits the size of an address range, the arena goes on in another range every
// Span bytes. A contiguous block must not cross such a boundary.
//
// Invariants: Size <= Limit; the offsets below Mapped, which is whole pages and at least Size, have
// memory behind them. Nothing is asked of the driver before it is needed, so arenas can share one.
type Arena struct {
	// Limit is the most that the arena may hold, and LimitName says what set it, for the message
	// of a failure. Before the first block the owner may lower Limit and set StepShare; the rest it only reads.
	Limit     units.Bytes
	LimitName string

	Page, Span, Size, Mapped units.Bytes
	// Fixed says that the arena never shrinks.
	Fixed bool
	// StepShare is a share of what is mapped, below which the step never falls.
	StepShare float64

	driver api.Driver
	// step is the least that a growth takes while that much is to be had.
	step units.Bytes
	// alignment divides the address of offset 0 and of every range boundary.
	alignment units.Bytes
	bases     []units.Address // by range
	handles   []units.Bytes   // the offset at which each starts, rising
}

// ArenaOptions are embedded in the options of a policy that uses an Arena.
type ArenaOptions struct {
	Preallocate bool        `option:"preallocate" help:"take all available memory at the start and keep it, instead of growing on demand"`
	GrowStep    units.Bytes `option:"grow_step" help:"least memory that a growth takes, while there is that much; 0 takes just the pages needed" tune:"0..1GiB"`
}

// Resolve checks the options against each other.
func (o ArenaOptions) Resolve(r *options.Resolution) error { return CheckStep(r, !o.Preallocate) }

// CheckStep reports a grow_step that is given for a pool of fixed size.
func CheckStep(r *options.Resolution, poolGrows bool) error {
	if poolGrows {
		return nil
	}
	return r.NoEffect("grow_step", "a pool that grows")
}

// baseAlignment is above any alignment that programs ask for. Addresses cost no memory, so a
// range is made that much longer where the device allows.
const baseAlignment = units.GiB

// NewArena returns an empty arena, or a full-sized one if it is preallocated.
func NewArena(env api.Env, o ArenaOptions) (*Arena, error) {
	a := &Arena{driver: env.Driver, Page: env.PageSize, step: o.GrowStep, alignment: baseAlignment, LimitName: "the capacity"}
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
	if top > a.Mapped {
		// A step gives way to the limit, to the memory that is left and to the end of the range.
		needed := top.RoundUp(a.Page)
		step := max(a.step, units.Bytes(a.StepShare*float64(a.Mapped)).RoundDown(a.Page))
		stepped := min(a.Mapped+step, a.MaxSize(), needed.RoundUp(a.Span)).RoundUp(a.Page)
		if stepped <= needed || a.mapUpTo(stepped) != nil {
			if err := a.mapUpTo(needed); err != nil {
				return err
			}
		}
	}
	a.Size = max(a.Size, top)
	return nil
}

// mapUpTo maps all the offsets below top, or none.
func (a *Arena) mapUpTo(top units.Bytes) error {
	if err := CheckPieces(top, a.Span, "the device's max_region_size"); err != nil {
		return err
	}
	before := a.Mapped
	for a.Mapped < top {
		if err := a.mapHandle(min(top-a.Mapped, a.UntilBoundary(a.Mapped))); err != nil {
			a.unmapDownTo(before)
			return err
		}
	}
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
	a.step, a.StepShare = 0, 0
	if err := a.Grow(size); err != nil {
		return err
	}
	a.Limit, a.Fixed = size, true
	return nil
}

// Shrink gives the handles that lie wholly above top back to the driver.
func (a *Arena) Shrink(top units.Bytes) {
	if !a.Fixed && top < a.Size {
		a.Size = top
		a.unmapDownTo(top)
	}
}

// mapHandle extends the mapped part within one range.
func (a *Arena) mapHandle(size units.Bytes) error {
	if int(a.Mapped/a.Span) == len(a.bases) {
		start, err := a.driver.Reserve(a.Span + max(a.alignment-a.Page, 0))
		if err != nil {
			return err
		}
		a.bases = append(a.bases, start.RoundUp(a.alignment))
	}
	if err := a.driver.Map(units.Extent{Address: a.Address(a.Mapped), Size: size}, size); err != nil {
		return err
	}
	a.handles = append(a.handles, a.Mapped)
	a.Mapped += size
	return nil
}

func (a *Arena) unmapDownTo(top units.Bytes) {
	for last := len(a.handles) - 1; last >= 0 && a.handles[last] >= top; last-- {
		from, size := a.handles[last], a.Mapped-a.handles[last]
		a.driver.Unmap(units.Extent{Address: a.Address(from), Size: size}, size)
		a.Mapped, a.handles = from, a.handles[:last]
	}
}
