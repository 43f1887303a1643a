// Package heapcore is the part that policies with one growing arena share: an Arena that commits
// memory as it is needed, and a Policy that lacks only the rule which chooses a hole.
package heapcore

import (
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/policies/defrag"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Policy is a free list over an Arena. A block goes in the hole that the index chooses, else on
// top, where the arena grows.
//
// Invariants: the list's top is within the arena; each contiguous block is one block of the list.
type Policy struct {
	Arena *Arena
	List  *freelist.List
	// Granule divides every size and offset.
	Granule units.Bytes
	// Chunks has the place of each live block in List, by slot.
	Chunks []chunks.ID
	// Mover is nil if blocks never move. It must be set before the first request.
	Mover Mover

	deviceAlignment units.Bytes
	gauge           *freelist.Gauge
	choose          func(api.Request, Shape) (freelist.Spot, units.Bytes)
}

// Mover is a defragmenter, as a Policy sees it.
type Mover interface {
	// MakeRoom is called before the arena grows for a block at a spot. It returns the spot to use.
	MakeRoom(Shape, freelist.Spot) freelist.Spot
	// Placed tells of a new block, and Touch of a use of one.
	Placed(api.Request, Shape)
	api.Toucher
	// Release frees a block in the list, and returns the hole that it became part of.
	Release(model.Slot) freelist.Interval
	api.Reporter
}

// Shape is what a block needs of its place in an arena.
type Shape = defrag.Shape

// Rules are what tells one Policy from another.
type Rules struct {
	Index freelist.Index
	// Choose, if set, takes the index's place in finding a request's spot. It may lengthen the block.
	Choose func(api.Request, Shape) (_ freelist.Spot, size units.Bytes)
	// Lowest makes an index that finds the lowest hole in which a block may lie, and RoomIn returns
	// the largest block that it would put in a hole. Both are nil for plain first fit.
	Lowest func() freelist.Lowest
	RoomIn func(freelist.Interval) units.Bytes
	// Granule is raised to the device's alignment.
	Granule units.Bytes
	// NoMerge leaves a freed block a hole of its own.
	NoMerge bool
	// Measured makes Fragmentation available, at the cost of a second index.
	Measured bool
}

// New returns a policy with no blocks.
func New(env api.Env, rules Rules, o ArenaOptions) (*Policy, error) {
	arena, err := NewArena(env, o)
	if err != nil {
		return nil, err
	}
	p := &Policy{Arena: arena, Granule: max(rules.Granule, env.Alignment), deviceAlignment: env.Alignment, choose: rules.Choose}
	if p.gauge, _ = rules.Index.(*freelist.Gauge); p.gauge == nil && rules.Measured {
		p.gauge = &freelist.Gauge{Index: rules.Index}
		rules.Index = p.gauge
	}
	p.List = freelist.New(rules.Index, freelist.Rules{Span: arena.Span, End: arena.Limit, NoMerge: rules.NoMerge})
	return p, nil
}

// Alloc implements api.Policy.
func (p *Policy) Alloc(r api.Request) (api.Placement, error) {
	block, _, err := p.Place(&r, p.ShapeOf(&r))
	return api.Placement{Address: block.Address, Size: block.Size}, err
}

// Free implements api.Policy.
func (p *Policy) Free(b api.Block) { p.Remove(b.Slot) }

// Trim implements api.Trimmer.
func (p *Policy) Trim(pool model.Pool) {
	if pool == 0 {
		p.ReturnTop()
	}
}

// Stats implements api.Reporter.
func (p *Policy) Stats() api.Stats {
	if p.Mover == nil {
		return api.Stats{}
	}
	return p.Mover.Stats()
}

// ShapeOf rounds a request to granules and turns the alignment of its address into one of its offset.
func (p *Policy) ShapeOf(r *api.Request) Shape {
	if r.Alignment == p.deviceAlignment {
		return Shape{Size: r.Size.RoundUp(p.Granule), Alignment: p.Granule}
	}
	return p.overAligned(r)
}

// overAligned is ShapeOf for a request with an alignment of its own. Where offsets say nothing of
// that alignment, the block is made long enough to hold an aligned address wherever it lies.
func (p *Policy) overAligned(r *api.Request) Shape {
	if !p.Arena.Aligns(r.Alignment) {
		return Shape{Size: (r.Size + r.Alignment - p.deviceAlignment).RoundUp(p.Granule), Alignment: p.Granule}
	}
	alignment := p.Granule
	for alignment%r.Alignment != 0 && alignment <= units.MaxBytes {
		alignment *= 2
	}
	return Shape{Size: r.Size.RoundUp(p.Granule), Alignment: alignment}
}

// Place puts a block in the list, and also returns the hole that it was cut from. It returns an
// Extent because copying a Placement from call to call shows in profiles.
func (p *Policy) Place(r *api.Request, shape Shape) (units.Extent, freelist.Interval, error) {
	if shape.Size > p.Arena.Span {
		return units.Extent{}, freelist.Interval{}, p.Arena.TooLong(shape.Size)
	}
	var spot freelist.Spot
	if p.choose == nil {
		spot = p.List.Find(shape.Size, shape.Alignment)
	} else {
		spot, shape.Size = p.choose(*r, shape)
	}
	if spot.Offset+shape.Size > p.Arena.Size {
		if p.Mover != nil {
			spot = p.Mover.MakeRoom(shape, spot)
		}
		if err := p.Arena.Grow(spot.Offset + shape.Size); err != nil {
			return units.Extent{}, freelist.Interval{}, err
		}
	}
	hole := p.List.Hole(spot)
	*slots.At(&p.Chunks, r.Slot) = p.List.Take(spot, shape.Size, r.Slot)

	start := p.Arena.Address(spot.Offset)
	address := start.RoundUp(r.Alignment)
	if p.Mover != nil {
		p.Mover.Placed(*r, shape)
	}
	return units.Extent{Address: address, Size: shape.Size - address.Sub(start)}, hole, nil
}

// Remove frees a block, and returns the hole that it is now part of.
func (p *Policy) Remove(slot model.Slot) freelist.Interval {
	if p.Mover != nil {
		return p.Mover.Release(slot)
	}
	return p.List.Release(p.Chunks[slot])
}

// ReturnTop gives the handles above the highest block back to the driver.
func (p *Policy) ReturnTop() {
	p.List.LowerTop()
	p.Arena.Shrink(p.List.Top())
}

// Fragmentation returns 1 - largest free extent / free bytes of the pool. It needs Rules.Measured.
func (p *Policy) Fragmentation() float64 {
	above := p.Arena.Mapped - p.List.Top()
	free := p.List.HoleBytes() + above
	if free == 0 {
		return 0
	}
	return 1 - float64(max(p.gauge.Largest(), above))/float64(free)
}

// Prefetch implements prefetch.Policy.
func (p *Policy) Prefetch(frees prefetch.Frees) prefetch.Sum {
	return p.List.Prefetch(p.Chunks, frees)
}
