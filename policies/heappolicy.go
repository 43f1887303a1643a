package policies

import (
	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/defrag"
	"github.com/allocsim/allocsim/internal/freelist"
	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// heapPolicy is a free list over a heap: all of the fits and of tlsf, and the core of buddy and
// blockpool. A block goes in the hole that the index chooses, else on top, where the heap grows.
//
// Invariants: the list's top is within the heap; each contiguous block is one block of the list.
type heapPolicy struct {
	heap    *heap
	list    *freelist.List
	least   units.Bytes // the device's alignment
	granule units.Bytes
	homes   []chunks.ID // by slot
	gauge   *freelist.Gauge
	defrag  *defragmenter // nil if blocks never move
}

// heapRules are what tells one heapPolicy from another.
type heapRules struct {
	index freelist.Index
	// lowest makes an index that finds the lowest hole in which a block may lie; nil means FirstFit.
	lowest func() freelist.Index
	// granule divides every size and offset; 0 means the device's alignment.
	granule units.Bytes
	noMerge bool
	// gauged makes fragmentation available.
	gauged bool
}

func newHeapPolicy(env Env, rules heapRules, o heapOptions, moving defragSettings) (*heapPolicy, error) {
	heap, err := newHeap(env, o)
	if err != nil {
		return nil, err
	}
	p := &heapPolicy{heap: heap, least: env.Alignment, granule: max(rules.granule, env.Alignment)}
	if rules.gauged || moving.hasThreshold() {
		p.gauge = &freelist.Gauge{Index: rules.index}
		rules.index = p.gauge
	}
	p.list = freelist.New(rules.index, freelist.Rules{Span: heap.span, End: heap.limit, NoMerge: rules.noMerge})
	if moving.enabled() {
		if rules.lowest == nil {
			rules.lowest = freelist.FirstFit
		}
		planner := defrag.NewPlanner(rules.lowest(), freelist.Rules{Span: heap.span, End: heap.limit})
		p.defrag = &defragmenter{defragSettings: moving, policy: p, host: env.Host, planner: planner}
	}
	return p, nil
}

func (p *heapPolicy) Alloc(r Request) (Placement, error) {
	block, _, err := p.place(&r, p.shapeOf(&r))
	return Placement{Address: block.Address, Size: block.Size}, err
}

func (p *heapPolicy) Free(b Block) { p.release(b.Slot) }

func (p *heapPolicy) Trim(pool trace.Pool) {
	if pool == 0 {
		p.returnTop()
	}
}

func (p *heapPolicy) Stats() Stats {
	if p.defrag == nil {
		return Stats{}
	}
	return p.defrag.stats()
}

// shapeOf rounds a request to granules and turns the alignment of its address into one of its offset.
func (p *heapPolicy) shapeOf(r *Request) defrag.Shape {
	if r.Alignment == p.least {
		return defrag.Shape{Size: r.Size.RoundUp(p.granule), Alignment: p.granule}
	}
	return p.overAligned(r)
}

// overAligned is shapeOf for a request with an alignment of its own. Where offsets say nothing of
// that alignment, the block is made long enough to hold an aligned address wherever it lies.
func (p *heapPolicy) overAligned(r *Request) defrag.Shape {
	if !p.heap.aligns(r.Alignment) {
		return defrag.Shape{Size: (r.Size + r.Alignment - p.least).RoundUp(p.granule), Alignment: p.granule}
	}
	alignment := p.granule
	for alignment%r.Alignment != 0 && alignment <= units.MaxBytes {
		alignment *= 2
	}
	return defrag.Shape{Size: r.Size.RoundUp(p.granule), Alignment: alignment}
}

// place puts a block in the list, and also returns the hole that it was cut from. It returns an
// Extent because copying a Placement from call to call shows in profiles.
func (p *heapPolicy) place(r *Request, shape defrag.Shape) (units.Extent, freelist.Run, error) {
	if shape.Size > p.heap.span {
		return units.Extent{}, freelist.Run{}, p.heap.overSpan(shape.Size)
	}
	spot := p.list.Find(shape.Size, shape.Alignment)
	if spot.Offset+shape.Size > p.heap.size {
		var err error
		if spot, err = p.grow(shape, spot); err != nil {
			return units.Extent{}, freelist.Run{}, err
		}
	}
	hole := p.list.Hole(spot)
	*slots.At(&p.homes, r.Slot) = p.list.Take(spot, shape.Size, r.Slot)

	start := p.heap.address(spot.Offset)
	address := start.RoundUp(r.Alignment)
	if p.defrag != nil {
		// A block that was made longer to be aligned would be aligned differently elsewhere.
		p.defrag.admit(r, shape, !p.heap.aligns(r.Alignment))
	}
	return units.Extent{Address: address, Size: shape.Size - address.Sub(start)}, hole, nil
}

// grow backs a spot that lies beyond the heap, unless the defragmenter finds a better one.
func (p *heapPolicy) grow(shape defrag.Shape, spot freelist.Spot) (freelist.Spot, error) {
	if p.defrag != nil {
		spot = p.defrag.makeRoom(shape, spot)
	}
	return spot, p.heap.grow(spot.Offset + shape.Size)
}

// release frees a block, and returns the hole that it is now part of.
func (p *heapPolicy) release(slot trace.Slot) freelist.Run {
	if p.defrag != nil {
		return p.defrag.release(slot)
	}
	return p.list.Release(p.homes[slot])
}

// returnTop gives the pages above the highest block back to the driver.
func (p *heapPolicy) returnTop() {
	p.list.LowerTop()
	p.heap.shrink(p.list.Top())
}

// fragmentation returns 1 - largest free extent / free bytes of the pool. It needs the gauge.
func (p *heapPolicy) fragmentation() float64 {
	above := p.heap.mapped - p.list.Top()
	free := p.list.HoleBytes() + above
	if free == 0 {
		return 0
	}
	return 1 - float64(max(p.gauge.Largest(), above))/float64(free)
}

func (p *heapPolicy) Prefetch(frees prefetch.Frees) prefetch.Sum {
	return p.list.Prefetch(p.homes, frees)
}
