package planner

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// SRAMPlan places the blocks that were chosen for the SRAM. It is indexed as the requests are.
type SRAMPlan struct {
	// Offsets is negative for a block that goes straight to main memory.
	Offsets []units.Bytes
	// Evictions lists, by request, the earlier requests whose blocks leave the SRAM just before it.
	Evictions map[int64][]int
}

// SRAM describes what PlanSRAM may use.
type SRAM struct {
	Tiers
	// Capacity bounds all blocks together, and Span, the size of a region, each one.
	Capacity, Span units.Bytes
	Steps          int64
}

// PlanSRAM chooses which blocks of a trace stay in an SRAM that cannot hold them all, and for how
// long, so that the trace takes the least time that it can find. buffers are the trace's Requests.
//
// It searches for the least sum of kernel and eviction times. As host and device overlap, that need
// not be the fastest, so it searches again without evictions, and then with more weight on the
// kernels that the host waited for. It keeps the plan that ends first.
func PlanSRAM(t *trace.Trace, buffers []Buffer, sram SRAM) (*SRAMPlan, error) {
	const weightedRounds = 3
	r, err := newResidency(t, buffers, sram.Tiers)
	if err != nil {
		return nil, err
	}
	r.meter.ctx = context.Background()
	var best *SRAMPlan
	var shortest units.Nanos
	try := func() (critical []bool, _ error) {
		plan, err := chooseAndPack(r, buffers, sram)
		elapsed, critical := r.elapsed()
		if best == nil || elapsed < shortest {
			best, shortest = plan, elapsed
		}
		return critical, err
	}
	critical, err := try()
	if _, mayEvict := sram.EvictionTime(0); mayEvict && err == nil {
		r.forbidEvictions()
		critical, err = try()
	}
	sram.Steps /= weightedRounds
	for round := 0; round < weightedRounds && err == nil && r.favour(critical); round++ {
		critical, err = try()
	}
	return best, err
}

// chooseAndPack leaves r at the plan that it returns. It chooses by live bytes alone and then packs
// the choice. Blocks that stick out are dropped, and it chooses again with that much less room.
func chooseAndPack(r *residency, buffers []Buffer, sram SRAM) (*SRAMPlan, error) {
	const attempts = 4
	var best *SRAMPlan
	var untils []int
	var lowest cost
	room := sram.Capacity
	for range attempts {
		choose(r, room, sram.Span, sram.Steps/2)
		if best != nil && r.total >= lowest {
			break
		}
		plan, excess, err := pack(r, buffers, sram)
		if err != nil {
			return nil, err
		}
		if best == nil || r.total < lowest {
			best, untils, lowest = plan, r.untils(), r.total
		}
		if room -= excess; excess <= 0 {
			break
		}
		sram.Steps /= 2
	}
	r.restore(untils)
	return best, nil
}

// pack gives offsets to the chosen blocks, and returns by how much they overshot the capacity.
func pack(r *residency, buffers []Buffer, sram SRAM) (_ *SRAMPlan, excess units.Bytes, _ error) {
	var chosen []Buffer
	for i, b := range buffers {
		if until := r.blocks[i].until; until > i {
			chosen = append(chosen, Buffer{Lower: int64(i), Upper: int64(until), Size: b.Size, Alignment: b.Alignment})
		}
	}
	packed, err := Solve(context.Background(), chosen, Options{Capacity: sram.Capacity, Steps: max(sram.Steps/4, 1)})
	if err != nil {
		return nil, 0, err
	}
	if sram.Span < sram.Capacity {
		packed.KeepWithinRegions(chosen, sram.Span)
	}
	plan := &SRAMPlan{Offsets: slices.Repeat([]units.Bytes{-1}, len(buffers)), Evictions: map[int64][]int{}}
	for c, b := range chosen {
		i := int(b.Lower)
		if packed.Offsets[c]+b.Size > sram.Capacity {
			r.stay(i, i)
			continue
		}
		if plan.Offsets[i] = packed.Offsets[c]; int(b.Upper) < r.blocks[i].end {
			plan.Evictions[b.Upper] = append(plan.Evictions[b.Upper], i)
		}
	}
	return plan, packed.Height - sram.Capacity, nil
}

// chooser is a local search over a residency, which keeps the load within room.
type chooser struct {
	*residency
	room units.Bytes
	// contested are the blocks that are live at some moment when not all fit, in order.
	contested []int
	// worth is the logarithm of what a block saves for each of its bytes, and crowding that of the
	// number of such moments. The blocks with the highest rank are served first.
	worth, crowding, rank []int64
	random                *rand.PCG
	// undo lists the changes of the present move.
	undo []stayed
}

// stayed is how long a block stayed before a change.
type stayed struct{ block, until int }

// choose leaves r at the cheapest choice that it finds. Each start fills the SRAM greedily, with
// another bias against blocks that stay long, and then keeps every random move that is no worse.
func choose(r *residency, room, span units.Bytes, steps int64) {
	// patience is how many moves may gain nothing, for each contested block.
	const starts, patience = 4, 12
	c := newChooser(r, room, span)
	empty := r.untils()
	best, lowest := empty, r.total
	for start := range int64(starts) {
		r.restore(empty)
		r.meter.limit = r.meter.used + steps/starts
		for _, i := range c.contested {
			c.rank[i] = c.worth[i] - c.crowding[i]*(starts-1-start)/(starts-1)
		}
		c.fill(slices.Clone(c.contested), 0)
		for stale := 0; stale < patience*len(c.contested) && !r.meter.spent(); stale++ {
			if c.move() {
				stale = 0
			}
		}
		if r.total < lowest {
			best, lowest = r.untils(), r.total
		}
	}
	r.restore(best)
}

// newChooser puts the blocks that nothing contests in the SRAM, and all others in main memory.
func newChooser(r *residency, room, span units.Bytes) *chooser {
	n := len(r.blocks)
	c := &chooser{residency: r, room: room, worth: make([]int64, n), crowding: make([]int64, n), rank: make([]int64, n), random: rand.NewPCG(1, 2)}
	fits := func(i int) bool { return r.blocks[i].held <= min(room, span) }
	// crowded counts the moments before each at which the blocks that could fit exceed the room.
	crowded, ending := make([]int64, n+1), make([]units.Bytes, n+1)
	var live units.Bytes
	for i := range n {
		r.stay(i, i)
		if live -= ending[i]; fits(i) {
			live += r.blocks[i].held
			ending[r.blocks[i].end] += r.blocks[i].held
		}
		if crowded[i+1] = crowded[i]; live > room {
			crowded[i+1]++
		}
	}
	for i := range n {
		if !fits(i) {
			continue
		}
		b, before := &r.blocks[i], r.total
		r.stay(i, b.end)
		if moments := crowded[b.end] - crowded[i]; moments > 0 {
			c.contested = append(c.contested, i)
			c.worth[i], c.crowding[i] = log2(max(int64(before-r.total), 1))-log2(int64(b.held)), log2(moments)
			r.stay(i, i)
		}
	}
	return c
}

func (c *chooser) below(n int) int { return int(c.random.Uint64() % uint64(n)) }

func (c *chooser) set(i, until int) {
	c.undo = append(c.undo, stayed{i, c.blocks[i].until})
	c.stay(i, until)
}

// fill lets blocks stay as long as there is room and it pays, in order of rank with some noise.
func (c *chooser) fill(blocks []int, noise int) {
	type ranked struct {
		block int
		rank  int64
	}
	order := make([]ranked, len(blocks))
	for at, i := range blocks {
		order[at] = ranked{i, c.rank[i] + int64(c.below(noise+1))}
	}
	slices.SortFunc(order, func(a, b ranked) int { return cmp.Or(cmp.Compare(b.rank, a.rank), a.block-b.block) })
	c.meter.add(32 * len(order))
	for _, next := range order {
		c.extend(next.block)
	}
}

func (c *chooser) extend(i int) {
	b := &c.blocks[i]
	until := c.blockedAt(i, c.room)
	if until < b.end {
		if until = c.lastUseBy(i, until); b.eviction < 0 {
			return
		}
	}
	if was, before := b.until, c.total; until > was {
		if c.set(i, until); c.total > before {
			c.stay(i, was)
		}
	}
}

// move takes a random block out of the SRAM, or forces it in at the expense of others, and fills
// the room that this leaves. It reports whether the cost fell, and undoes a move that raised it.
func (c *chooser) move() bool {
	before := c.total
	c.undo = c.undo[:0]
	i := c.contested[c.below(len(c.contested))]
	if b := &c.blocks[i]; b.until == b.end || b.until > i && c.below(2) == 0 {
		c.set(i, i)
	} else {
		c.force(i)
	}
	first, end := len(c.blocks), 0
	for _, changed := range c.undo {
		first, end = min(first, changed.block), max(end, changed.until)
	}
	var waiting []int
	for _, j := range c.contested {
		if b := &c.blocks[j]; j != i && j < end && first < b.end && b.until < b.end {
			waiting = append(waiting, j)
		}
	}
	c.meter.add(len(c.contested))
	c.fill(waiting, logOne<<c.below(4))
	c.extend(i)
	if c.total > before {
		for _, changed := range slices.Backward(c.undo) {
			c.stay(changed.block, changed.until)
		}
	}
	return c.total < before
}

// force keeps block i to its end. Wherever there is no room, it removes a block of low rank.
func (c *chooser) force(i int) {
	noise := logOne << c.below(5)
	for moment := c.blockedAt(i, c.room); moment < c.blocks[i].end; moment = c.blockedAt(i, c.room) {
		victim, lowest := -1, int64(0)
		for _, j := range c.contested {
			if j > moment {
				break
			}
			if moment < c.blocks[j].until {
				if rank := c.rank[j] + int64(c.below(noise)); victim < 0 || rank < lowest {
					victim, lowest = j, rank
				}
			}
		}
		c.set(victim, victim)
		if c.meter.add(len(c.contested)); c.meter.spent() {
			return
		}
	}
	c.set(i, c.blocks[i].end)
}
