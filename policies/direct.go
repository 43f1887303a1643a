package policies

import (
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/units"
)

// direct makes a driver call for every request and every free, as a program does that calls
// cudaMalloc itself. It caches nothing, so it holds only live blocks, each in whole pages.
//
// Invariant: every live block has a region of its own. Each operation is one driver call.
//
// Departure: the real cudaMalloc packs requests smaller than a page into shared pages.
type direct struct {
	env     Env
	regions []units.Address // by slot
}

func init() {
	Register(Definition[struct{}]{
		Name:    "direct",
		Summary: "a driver call per request, with no cache",
		New: func(env Env, _ struct{}) (Policy, error) {
			return &direct{env: env}, nil
		},
	})
}

func (d *direct) Alloc(r Request) (Placement, error) {
	region, err := allocRegion(&d.env, r)
	if err != nil {
		return Placement{}, err
	}
	*slots.At(&d.regions, r.Slot) = region.Address
	return placeInRegion(region, r.Alignment), nil
}

func (d *direct) Free(b Block) { d.env.Driver.Free(d.regions[b.Slot]) }

// allocRegion gets a region for one request alone, with room to align it.
func allocRegion(env *Env, r Request) (units.Extent, error) {
	size := r.Size
	if env.PageSize%r.Alignment != 0 {
		size += r.Alignment - 1
	}
	size = size.RoundUp(env.PageSize)
	base, err := env.Driver.Alloc(size)
	return units.Extent{Address: base, Size: size}, err
}

// placeInRegion gives a block all of a region from its first aligned address on.
func placeInRegion(region units.Extent, alignment units.Bytes) Placement {
	address := region.Address.RoundUp(alignment)
	return Placement{Address: address, Size: region.End().Sub(address)}
}
