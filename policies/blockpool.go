package policies

import (
	"fmt"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/policies/internal/heapcore"
	"github.com/allocsim/allocsim/policies/internal/mover"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// blockPool is a row of equal blocks, each Free, Allocated or Reserved. A request takes as many as
// cover it: the lowest run of free blocks that is long enough or, if paged, the lowest free blocks
// wherever they lie. If that fails, the pool appends just the blocks that are missing. Shrinking
// drops the free blocks at its end.
//
// Invariants: the pool is the arena's size, in blocks; free + allocated + reserved = total. Free
// blocks are stored as runs, so an operation takes expected O(log n) time for each run that it touches.
type blockPool struct {
	*heapcore.Policy
	options      blockPoolOptions
	paged        bool
	tables       []pageTable // by slot, if paged; their slices are used again
	counts       BlockPoolStats
	peakReserved int64
}

type blockPoolOptions struct {
	BlockSize     units.Bytes `option:"block_size" help:"size of a block: a multiple of the device's alignment" min:"1" tune:"4KiB..16MiB"`
	Mode          string      `option:"mode" help:"whether the blocks of one request must be neighbours" choices:"contiguous,paged"`
	InitialBlocks int64       `option:"initial_blocks" help:"blocks in the pool at the start" min:"0" tune:"-"`
	MaxBlocks     int64       `option:"max_blocks" help:"most blocks in the pool; 0 is no limit" min:"0" tune:"-"`
	AllowGrowth   bool        `option:"allow_growth" help:"append blocks when too few are free; if off, the pool keeps initial_blocks"`
	AutoShrink    bool        `option:"auto_shrink" help:"drop the free blocks at the end after every free, not only at empty_cache"`
	mover.HeapOptions
}

func init() {
	Register(Definition[blockPoolOptions]{
		Name:     "blockpool",
		Summary:  "equal blocks that are free, allocated or reserved; contiguous or paged",
		Defaults: blockPoolOptions{BlockSize: 64 * units.KiB, Mode: "contiguous", AllowGrowth: true, HeapOptions: mover.HeapDefaults},
		New:      newBlockPool,
		Traits:   blockPoolOptions.Traits,
		Variants: append([]string{
			"mode=paged",
			"mode=paged,block_size=12KiB,auto_shrink=true,initial_blocks=5",
			"block_size=12KiB,auto_shrink=true,max_blocks=1000000,defrag=compact",
		}, mover.HeapVariants...),
	})
}

func (o blockPoolOptions) paged() bool { return o.Mode == "paged" }

func (o blockPoolOptions) Resolve(r *options.Resolution) error {
	grows := o.AllowGrowth && !o.Preallocate
	switch {
	case o.paged() && o.Moving().Enabled():
		return options.Errorf("defrag", "option defrag does not apply to mode=paged, which can use any free block without moving others")
	case o.InitialBlocks > int64(units.MaxBytes/o.BlockSize):
		return options.Errorf("initial_blocks", "initial_blocks of this block_size exceed any device")
	case o.MaxBlocks > 0 && o.InitialBlocks > o.MaxBlocks:
		return options.Errorf("initial_blocks", "initial_blocks exceeds max_blocks")
	case o.Preallocate && (o.InitialBlocks > 0 || !o.AllowGrowth):
		return options.Errorf("preallocate", "preallocate sets the size of the pool, so it excludes initial_blocks and allow_growth=false")
	case !o.AllowGrowth && o.InitialBlocks == 0:
		return options.Errorf("allow_growth", "a pool with allow_growth=false needs initial_blocks")
	case !grows && o.AutoShrink:
		return r.NoEffect("auto_shrink", "a pool that may grow")
	case o.Preallocate && r.Given("allow_growth"):
		r.Notes = append(r.Notes, "option allow_growth has no effect with preallocate, which sets the size of the pool")
	}
	return o.Check(r, grows)
}

func newBlockPool(env Env, o blockPoolOptions) (Policy, error) {
	if o.BlockSize%env.Alignment != 0 {
		return nil, fmt.Errorf("block_size %s is not a multiple of the device's alignment, %s", o.BlockSize.Exact(), env.Alignment.Exact())
	}
	core, err := mover.NewHeap(env, heapcore.Rules{Index: freelist.FirstFit(), Granule: o.BlockSize}, heapcore.ArenaOptions{GrowStep: o.GrowStep}, o.Moving())
	if err != nil {
		return nil, err
	}
	p := &blockPool{Policy: core, options: o, paged: o.paged()}
	if err := p.start(); err != nil {
		return nil, fmt.Errorf("the pool's first blocks: %w", err)
	}
	return p, nil
}

// start gives the pool its maximum and its first blocks.
func (p *blockPool) start() error {
	o, arena := p.options, p.Arena
	arena.Limit = arena.Limit.RoundDown(o.BlockSize)
	if o.MaxBlocks > 0 && o.MaxBlocks < p.blocks(arena.Limit) {
		arena.Limit, arena.LimitName = p.bytes(o.MaxBlocks), "max_blocks"
	}
	switch {
	case o.Preallocate:
		return arena.Fix(arena.MaxSize().RoundDown(o.BlockSize))
	case !o.AllowGrowth:
		err := arena.Fix(p.bytes(o.InitialBlocks))
		arena.LimitName = "initial_blocks, with allow_growth=false"
		return err
	}
	return arena.Grow(p.bytes(o.InitialBlocks))
}

func (p *blockPool) blocks(size units.Bytes) int64  { return int64(size / p.Granule) }
func (p *blockPool) bytes(blocks int64) units.Bytes { return units.Bytes(blocks) * p.Granule }

func (p *blockPool) Alloc(r Request) (Placement, error) {
	placement, blocks, err := p.take(&r)
	p.countAllocated(blocks)
	return placement, err
}

func (p *blockPool) Free(b Block) {
	blocks := p.giveBack(b.Slot)
	p.counts.Allocated -= blocks
	p.counts.Deallocations += blocks
}

func (p *blockPool) Reserve(r Request) (Placement, error) {
	placement, blocks, err := p.take(&r)
	p.counts.Reserved += blocks
	p.peakReserved = max(p.peakReserved, p.counts.Reserved)
	return placement, err
}

func (p *blockPool) Claim(b Block) {
	blocks := p.held(b.Slot)
	p.counts.Reserved -= blocks
	p.countAllocated(blocks)
}

func (p *blockPool) Release(b Block) { p.counts.Reserved -= p.giveBack(b.Slot) }

func (p *blockPool) Stats() Stats {
	stats, counts := p.Policy.Stats(), p.counts
	counts.Free = p.blocks(p.Arena.Size) - counts.Allocated - counts.Reserved
	stats.BlockPool = &counts
	if p.options.MaxBlocks > 0 || !p.options.AllowGrowth {
		stats.Limit = p.Arena.Limit
	}
	stats.Reservations = &ReservationStats{Bytes: p.bytes(counts.Reserved), PeakBytes: p.bytes(p.peakReserved), Limit: p.Arena.Limit}
	return stats
}

func (p *blockPool) countAllocated(blocks int64) {
	p.counts.Allocated += blocks
	p.counts.Allocations += blocks
	p.counts.PeakAllocated = max(p.counts.PeakAllocated, p.counts.Allocated)
}

// take finds blocks for a request, and returns how many: 0 if it fails.
func (p *blockPool) take(r *Request) (Placement, int64, error) {
	shape := p.ShapeOf(r)
	if p.paged {
		return p.takePages(r, shape)
	}
	return p.takeRun(r, shape)
}

func (p *blockPool) takeRun(r *Request, shape heapcore.Shape) (Placement, int64, error) {
	block, _, err := p.Place(r, shape)
	if err != nil {
		return Placement{}, 0, err
	}
	return Placement{Address: block.Address, Size: block.Size}, p.blocks(shape.Size), nil
}

func (p *blockPool) held(slot trace.Slot) int64 {
	if p.paged {
		return p.blocks(p.tables[slot].size)
	}
	return p.blocks(p.List.Interval(p.Chunks[slot]).Size)
}

// giveBack makes a request's blocks free, and returns how many.
func (p *blockPool) giveBack(slot trace.Slot) int64 {
	blocks := p.held(slot)
	if p.paged {
		for _, piece := range p.tables[slot].pieces {
			p.List.Release(piece)
		}
	} else {
		p.Remove(slot)
	}
	if p.options.AutoShrink {
		p.ReturnTop()
	}
	return blocks
}

// pageTable lists the pieces of one request.
type pageTable struct {
	pieces  []chunks.ID
	extents []units.Extent
	size    units.Bytes
}

// takePages serves a request from several holes, the lowest first. The pool then grows only when
// every block in it is taken.
func (p *blockPool) takePages(r *Request, shape heapcore.Shape) (Placement, int64, error) {
	arena, list := p.Arena, p.List
	table := slots.At(&p.tables, r.Slot)
	table.pieces, table.extents, table.size = table.pieces[:0], table.extents[:0], shape.Size
	if shape.Alignment != p.Granule || !arena.Aligns(r.Alignment) {
		// Not every block is aligned enough for this request, so it gets a run of its own.
		placement, blocks, err := p.takeRun(r, shape)
		if err == nil {
			table.pieces = append(table.pieces, p.Chunks[r.Slot])
		}
		return placement, blocks, err
	}
	if err := arena.Grow(list.Top() + max(shape.Size-list.HoleBytes(), 0)); err != nil {
		return Placement{}, 0, err
	}
	for missing := shape.Size; missing > 0; {
		spot := list.Find(1, 1)
		size := min(missing, list.Hole(spot).Size, arena.UntilBoundary(spot.Offset))
		table.pieces = append(table.pieces, list.Take(spot, size, r.Slot))
		table.extents = append(table.extents, units.Extent{Address: arena.Address(spot.Offset), Size: size})
		missing -= size
	}
	placement := Placement{Address: table.extents[0].Address, Size: shape.Size}
	if len(table.extents) > 1 {
		placement.Extents = table.extents
	}
	return placement, p.blocks(shape.Size), nil
}
