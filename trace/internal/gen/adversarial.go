package gen

import (
	"fmt"

	"github.com/allocsim/allocsim/units"
)

// adversarial follows Robson's argument. It fills its budget with blocks of one size, then frees
// all but one block in every aligned range of twice that size, and doubles the size. That frees half of
// the budget and leaves no hole for the new blocks, so each doubling adds half of the budget to the
// footprint, which ends at Live × (1 + log2(MaxSize ÷ MinSize) ÷ 2).
//
// Robson's adversary sees addresses, and a trace cannot. This one assumes that blocks of one size,
// asked for in a row, are laid side by side.
type adversarial struct {
	seeded
	Live    units.Bytes `option:"live" help:"bytes alive at the peak; a multiple of twice max_size" min:"4" max:"1024TiB"`
	MinSize units.Bytes `option:"min_size" help:"size of the first blocks; a power of two" min:"1" max:"1TiB"`
	MaxSize units.Bytes `option:"max_size" help:"size of the last blocks; a power of two" min:"2" max:"1TiB"`
}

func newAdversarial() workload {
	return &adversarial{seeded: seeded{1}, Live: 64 * units.MiB, MinSize: 4 * units.KiB, MaxSize: units.MiB}
}

func (a *adversarial) Validate() error {
	const mostBlocks = 1 << 23
	switch {
	case a.MinSize&(a.MinSize-1) != 0 || a.MaxSize&(a.MaxSize-1) != 0:
		return fmt.Errorf("min_size, %s, and max_size, %s, must be powers of two", a.MinSize.Exact(), a.MaxSize.Exact())
	case a.MinSize >= a.MaxSize:
		return fmt.Errorf("min_size, %v, must be below max_size, %v", a.MinSize, a.MaxSize)
	case a.Live%(2*a.MaxSize) != 0:
		return fmt.Errorf("live is a size, and must be a multiple of twice max_size, such as %s", a.Live.RoundUp(2*a.MaxSize).Exact())
	case a.Live/a.MinSize > mostBlocks:
		return fmt.Errorf("%d blocks would be alive, over the limit of %d: raise min_size or lower live", a.Live/a.MinSize, mostBlocks)
	}
	return nil
}

// placed is a block with the offset at which a packing allocator has put it.
type placed struct {
	block
	offset units.Bytes
}

func (a *adversarial) play(e *emitter) {
	var live []placed
	top, budget := units.Bytes(0), a.Live
	for size := a.MinSize; !e.Stopped; size, budget = 2*size, a.Live/2 {
		e.phase("blocks of " + size.Exact())
		for end := top + budget; top < end; top += size {
			live = append(live, placed{e.alloc(size), top})
		}
		blocks := make([]block, len(live))
		for i, p := range live {
			blocks[i] = p.block
		}
		e.kernel("sweep", int64(a.Live), blocks...)
		e.sync()
		if size == a.MaxSize {
			e.free(blocks...)
			return
		}
		live = thin(e, live, 2*size)
	}
}

// thin frees, in random order, every block but those that start an aligned range.
func thin(e *emitter, live []placed, stretch units.Bytes) []placed {
	var doomed []block
	kept := live[:0]
	for _, p := range live {
		if p.offset%stretch == 0 {
			kept = append(kept, p)
			continue
		}
		doomed = append(doomed, p.block)
		last := int64(len(doomed) - 1)
		other := e.Between(0, last)
		doomed[last], doomed[other] = doomed[other], doomed[last]
	}
	e.free(doomed...)
	return kept
}
