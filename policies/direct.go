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
	driver  Driver
	page    units.Bytes
	regions []units.Address // by slot
}

func init() {
	Register(Definition[struct{}]{
		Name:    "direct",
		Summary: "a driver call per request, with no cache",
		New: func(env Env, _ struct{}) (Policy, error) {
			return &direct{driver: env.Driver, page: env.PageSize}, nil
		},
	})
}

func (d *direct) Alloc(r Request) (Placement, error) {
	size := r.Size
	if d.page%r.Alignment != 0 {
		size += r.Alignment - 1
	}
	size = size.RoundUp(d.page)
	base, err := d.driver.Alloc(size)
	if err != nil {
		return Placement{}, err
	}
	*slots.At(&d.regions, r.Slot) = base
	address := base.RoundUp(r.Alignment)
	return Placement{Address: address, Size: size - address.Sub(base)}, nil
}

func (d *direct) Free(b Block) { d.driver.Free(d.regions[b.Slot]) }
