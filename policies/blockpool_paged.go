package policies

import (
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies/internal/heap"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// pagedBlocks serves a request from several holes of a heap.Policy, the lowest first. The pool then
// grows only when every block in it is taken.
type pagedBlocks struct {
	policy *heap.Policy
	tables []pageTable // by slot; their slices are used again
}

// pageTable lists the pieces of one request.
type pageTable struct {
	pieces  []chunks.ID
	extents []units.Extent
	size    units.Bytes
}

// place returns the Address and Size of a Placement, and its Extents.
func (p *pagedBlocks) place(r *Request, shape heap.Shape) (units.Extent, []units.Extent, error) {
	arena, list := p.policy.Arena, p.policy.List
	table := slots.At(&p.tables, r.Slot)
	table.pieces, table.extents, table.size = table.pieces[:0], table.extents[:0], shape.Size
	if shape.Alignment != p.policy.Granule || !arena.Aligns(r.Alignment) {
		// Not every block is aligned enough for this request, so it gets a run of its own.
		block, _, err := p.policy.Place(r, shape)
		if err == nil {
			table.pieces = append(table.pieces, p.policy.Chunks[r.Slot])
		}
		return block, nil, err
	}
	if err := arena.Grow(list.Top() + max(shape.Size-list.HoleBytes(), 0)); err != nil {
		return units.Extent{}, nil, err
	}
	for missing := shape.Size; missing > 0; {
		spot := list.Find(1, 1)
		size := min(missing, list.Hole(spot).Size, arena.UntilBoundary(spot.Offset))
		table.pieces = append(table.pieces, list.Take(spot, size, r.Slot))
		table.extents = append(table.extents, units.Extent{Address: arena.Address(spot.Offset), Size: size})
		missing -= size
	}
	if len(table.extents) == 1 {
		return table.extents[0], nil, nil
	}
	return units.Extent{Address: table.extents[0].Address, Size: shape.Size}, table.extents, nil
}

func (p *pagedBlocks) held(slot trace.Slot) units.Bytes { return p.tables[slot].size }

func (p *pagedBlocks) release(slot trace.Slot) {
	for _, piece := range p.tables[slot].pieces {
		p.policy.List.Release(piece)
	}
}
