package planner

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/units"
)

// patience is how many passes may fail to lower a plan before the next starting order is tried.
const patience = 12

// startingOrders score an item; higher goes first.
var startingOrders = []func(item) int64{
	func(it item) int64 { return int64(it.size) },
	func(it item) int64 { return log2(int64(it.size)) + log2(int64(it.length())) },
	func(it item) int64 { return 4*log2(int64(it.size)) + log2(int64(it.length())) },
	func(it item) int64 { return int64(it.length()) },
}

// greedy puts each item in turn at the lowest offset that is free. After a pass, the items that
// ended above the goal go to the front, so that the order learns which ones are hard to place.
type greedy struct {
	items   []item
	taken   *occupancy
	order   []int
	offsets []units.Bytes
	// starts counts the starting orders used; lowest and stale concern the passes since the last.
	starts, stale int
	lowest        units.Bytes
	// tooSlow says that a pass could not have ended within the budget.
	tooSlow bool
}

func newGreedy(items []item) *greedy {
	g := &greedy{items: items, taken: newOccupancy(items), order: identity(len(items)), offsets: make([]units.Bytes, len(items))}
	g.start()
	return g
}

func (g *greedy) start() {
	score, scores := startingOrders[g.starts%len(startingOrders)], make([]int64, len(g.items))
	for i, it := range g.items {
		scores[i] = score(it)
	}
	slices.SortFunc(g.order, func(a, b int) int {
		if scores[a] != scores[b] {
			return cmp.Compare(scores[b], scores[a])
		}
		return cmp.Or(g.items[b].length()-g.items[a].length(), cmp.Compare(g.items[b].size, g.items[a].size), a-b)
	})
	g.starts, g.stale, g.lowest = g.starts+1, 0, 0
}

// pass places every item, unless the budget is too small. The offsets are good until the next pass.
func (g *greedy) pass(goal units.Bytes, m *meter) (offsets []units.Bytes, done bool) {
	g.taken.reset()
	begun := m.used
	for done, i := range g.order {
		// Later items have more neighbours, so the pace so far is the best to be hoped for.
		if m.spent() || done > 0 && (m.used-begun)/int64(done) > (m.limit-m.used)/int64(len(g.order)-done) {
			g.tooSlow = true
			return nil, false
		}
		g.offsets[i] = g.taken.lowestFit(g.items[i], 0, m)
		g.taken.take(g.items[i], g.offsets[i], m)
	}
	g.learn(goal)
	return g.offsets, true
}

func (g *greedy) learn(goal units.Bytes) {
	height := heightOf(g.items, g.offsets)
	if g.stale++; g.lowest == 0 || height < g.lowest {
		g.lowest, g.stale = height, 0
	}
	// Each time round the starting orders, they get longer to learn.
	if g.stale >= patience*(1+(g.starts-1)/len(startingOrders)) {
		g.start()
		return
	}
	var above, below []int
	for _, i := range g.order {
		if g.offsets[i]+g.items[i].unpadded() > goal {
			above = append(above, i)
		} else {
			below = append(below, i)
		}
	}
	g.order = slices.Concat(above, below)
}

// KeepWithinRegions changes a plan so that no buffer crosses a multiple of span, for an arena that is
// made of separate regions of that size. Every alignment must divide span, and no size may exceed it.
// Status goes on describing the plan as it was.
func (p *Solution) KeepWithinRegions(buffers []Buffer, span units.Bytes) {
	if p.Height <= span {
		return
	}
	items := itemsOf(buffers)
	best := part{items: items}
	taken, order, offsets := newOccupancy(items), identity(len(items)), make([]units.Bytes, len(items))
	var m meter
	for _, compare := range []func(a, b int) int{
		func(a, b int) int { return cmp.Compare(p.Offsets[items[a].buffer], p.Offsets[items[b].buffer]) },
		func(a, b int) int { return cmp.Compare(items[b].size, items[a].size) },
	} {
		slices.SortStableFunc(order, compare)
		taken.reset()
		for _, i := range order {
			offset := taken.lowestFit(items[i], 0, &m)
			for offset%span+items[i].size > span {
				offset = taken.lowestFit(items[i], offset.RoundUp(span), &m)
			}
			taken.take(items[i], offset, &m)
			offsets[i] = offset
		}
		best.adopt(offsets)
	}
	for i, it := range items {
		p.Offsets[it.buffer] = best.offsets[i]
	}
	p.Height = best.top
}
