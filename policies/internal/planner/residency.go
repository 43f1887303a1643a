package planner

import (
	"cmp"
	"sort"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Tiers prices the use of main memory on a device with SRAM.
type Tiers interface {
	// Price returns how long work takes if this share of its buffers lies in main memory.
	Price(work *trace.Work, spilled float64) units.Nanos
	// EvictionTime returns how long it takes to copy a block out of the SRAM, and whether that is allowed.
	EvictionTime(size units.Bytes) (units.Nanos, bool)
}

// cost is time in picoseconds. A byte that spills costs one more, which settles ties.
type cost int64

// longest bounds a time, so that sums of costs do not overflow.
const longest = 1000 * units.Second

func costOf(time units.Nanos) cost { return 1000 * cost(min(time, longest)) }

// residency says how long each block stays in the SRAM, and keeps the cost of that up to date.
//
// Its moments are the requests, so block i begins at moment i. A block never comes back to the SRAM,
// so it is there from its beginning up to some moment: its end, an eviction, or at once for a block
// that goes straight to main memory.
type residency struct {
	tiers   Tiers
	blocks  []residentBlock
	kernels []kernel
	steps   []hostStep
	// everyByte adds up, to each moment, what a spilled byte costs the work that names no buffers.
	everyByte []float64
	load      *loadTree
	total     cost
	meter     meter
}

type residentBlock struct {
	// requested is what the program asked for, and held what the block takes of the SRAM.
	requested, held units.Bytes
	until, end      int
	// eviction is negative if the block cannot be evicted.
	eviction cost
	// uses are the kernels that touch it, in order.
	uses []int
}

type kernel struct {
	work trace.Work
	// moment is that of the next request, so the kernel finds a block in the SRAM whose until is no less.
	moment int
	// all is the bytes of its buffers or, if it names none, of all live blocks.
	all, spilled units.Bytes
	// cost is its time divided by discount.
	cost, discount cost
}

// newResidency begins with every block in main memory. buffers are the trace's Requests, with the
// sizes that they take of the SRAM.
func newResidency(t *trace.Trace, buffers []Buffer, tiers Tiers) (*residency, error) {
	r := &residency{tiers: tiers, blocks: make([]residentBlock, len(buffers)), everyByte: make([]float64, len(buffers)+1), load: newLoadTree(len(buffers))}
	w := newWalker(t, 1, false)
	addStep := func(e *trace.Event) {
		step := hostStep{op: e.Op, stream: e.Stream, index: len(w.buffers)}
		if t.Clock == trace.HostClock {
			step.time = e.Time - t.Summary.FirstTime
		}
		if e.Op == trace.Compute {
			step.index = len(r.kernels)
		}
		if e.Op == trace.Alloc || e.Op == trace.Reserve || e.Op == trace.Compute || e.Op == trace.Sync {
			r.steps = append(r.steps, step)
		}
	}
	w.onEvent = addStep
	w.onWork = func(work *trace.Work) {
		k := kernel{work: *work, moment: len(w.buffers), discount: 1}
		for _, slot := range work.Buffers {
			i := w.bufferAt[slot] - 1
			r.blocks[i].uses, k.all = append(r.blocks[i].uses, len(r.kernels)), k.all+w.buffers[i].Size
		}
		k.all = cmp.Or(k.all, w.live)
		r.kernels = append(r.kernels, k)
	}
	if err := w.walk(); err != nil {
		return nil, err
	}
	addStep(&trace.Event{Op: trace.Sync, Time: t.Summary.LastTime})
	for i, b := range w.buffers {
		block := &r.blocks[i]
		block.requested, block.held, block.until, block.eviction = b.Size, buffers[i].Size.RoundUp(buffers[i].Alignment), i, -1
		block.end = sort.Search(len(buffers), func(j int) bool { return w.buffers[j].Lower >= b.Upper })
		if time, allowed := tiers.EvictionTime(b.Size); allowed && b.Fixed == nil {
			block.eviction = costOf(time)
		}
	}
	r.reset()
	return r, nil
}

// reset puts every block in main memory, and prices the kernels anew. Costs count from there.
func (r *residency) reset() {
	for i := range r.blocks {
		r.stay(i, i)
	}
	r.total = 0
	clear(r.everyByte)
	for i := range r.kernels {
		k := &r.kernels[i]
		k.spilled, k.cost = k.all, r.costWith(k, k.all)
		if len(k.work.Buffers) == 0 && k.all > 0 {
			r.everyByte[k.moment] += float64(k.cost-r.costWith(k, 0)) / float64(k.all)
		}
	}
	for i := range r.blocks {
		r.everyByte[i+1] += r.everyByte[i]
	}
}

// timeOf returns how long a kernel takes with so many of its bytes in main memory.
func (r *residency) timeOf(k *kernel, spilled units.Bytes) units.Nanos {
	return min(r.tiers.Price(&k.work, float64(spilled)/float64(max(k.all, 1))), longest)
}

func (r *residency) costWith(k *kernel, spilled units.Bytes) cost {
	return costOf(r.timeOf(k, spilled)) / k.discount
}

func (r *residency) forbidEvictions() {
	for i := range r.blocks {
		r.stay(i, i)
		r.blocks[i].eviction = -1
	}
}

// stay keeps block i in the SRAM up to a moment, whether or not there is room.
func (r *residency) stay(i, until int) {
	b := &r.blocks[i]
	if until == b.until {
		return
	}
	from, to, sign := min(b.until, until), max(b.until, until), units.Bytes(1)
	if until < b.until {
		sign = -1
	}
	r.load.add(from, to, sign*b.held)
	r.total += r.ownCost(i, until) - r.ownCost(i, b.until)
	b.until = until
	for _, use := range b.uses {
		if k := &r.kernels[use]; from < k.moment && k.moment <= to {
			k.spilled -= sign * b.requested
			now := r.costWith(k, k.spilled)
			r.total, k.cost = r.total+now-k.cost, now
		}
	}
	r.meter.add(treeSteps + 8*len(b.uses))
}

// treeSteps is what one operation of the load tree counts for.
const treeSteps = 48

// ownCost is the part of the cost that does not depend on other blocks.
func (r *residency) ownCost(i, until int) cost {
	b := &r.blocks[i]
	if until == b.end {
		return 0
	}
	own := cost(b.requested) + cost(float64(b.requested)*(r.everyByte[b.end]-r.everyByte[until]))
	if until > i {
		own += b.eviction
	}
	return own
}

// blockedAt returns the first moment at which block i could not stay on within room, or its end.
func (r *residency) blockedAt(i int, room units.Bytes) int {
	r.meter.add(treeSteps)
	b := &r.blocks[i]
	return r.load.firstAbove(b.until, b.end, room-b.held)
}

// lastUseBy returns the earliest eviction of block i that loses no more than one at a moment would.
func (r *residency) lastUseBy(i, moment int) int {
	b := &r.blocks[i]
	if r.everyByte[moment] > r.everyByte[i] {
		return moment
	}
	if served := sort.Search(len(b.uses), func(u int) bool { return r.kernels[b.uses[u]].moment > moment }); served > 0 {
		return r.kernels[b.uses[served-1]].moment
	}
	return i
}

func (r *residency) untils() []int {
	untils := make([]int, len(r.blocks))
	for i := range r.blocks {
		untils[i] = r.blocks[i].until
	}
	return untils
}

func (r *residency) restore(untils []int) {
	for i, until := range untils {
		r.stay(i, until)
	}
}
