package study

import (
	"slices"
)

// Objective returns what runs are ranked by: their memory or, if blocks were spilled, the time,
// since a pool that spills is full under every policy.
func Objective(runs []*Row) Measure {
	if AnySpilled(runs) {
		return Elapsed
	}
	return Memory(runs)
}

// AcrossCases returns the Objective in a form that different traces can share.
func AcrossCases(runs []*Row) Measure {
	if AnySpilled(runs) {
		return Elapsed
	}
	return Overhead
}

// Ranked returns the runs that can be ranked against each other.
func (c *Case) Ranked() []*Row { return Filter(c.Runs, (*Row).Ranked) }

// Winners returns those runs of one case that are ordinary and share the first place.
func Winners(runs []*Row) []*Row { return Objective(runs).Least(Filter(runs, (*Row).Ordinary)) }

// Best returns the ordinary runs that share the first place.
func (c *Case) Best(by Measure) []*Row { return by.Least(Filter(c.Ranked(), (*Row).Ordinary)) }

// Cost returns the time that is set against the memory: the stall, unless blocks were spilled,
// which slows the kernels too.
func (c *Case) Cost() Measure {
	if AnySpilled(c.Runs) {
		return Elapsed
	}
	return Stall
}

// Front returns the ranked runs that no other beats in both cost and memory, by rising cost.
func (c *Case) Front() []*Row {
	var front []*Row
	cost, size := c.Cost(), Memory(c.Runs)
	for _, r := range cost.Sorted(size.Sorted(c.Ranked())) {
		if last := len(front) - 1; last < 0 || size.Of(r) < size.Of(front[last]) ||
			size.Of(r) == size.Of(front[last]) && cost.Of(r) == cost.Of(front[last]) {
			front = append(front, r)
		}
	}
	return front
}

// Featured chooses at most limit runs to stand for the case, and returns them in their given order.
// It prefers the baseline, the winner, the best run of each policy, and the Pareto front.
func (c *Case) Featured(limit int) []*Row {
	by := Objective(c.Runs)
	var preferred []*Row
	if c.baseline != nil {
		preferred = append(preferred, c.baseline)
	}
	if best := c.Best(by); len(best) > 0 {
		preferred = append(preferred, best[0])
	}
	ofPolicy := GroupBy(by.Sorted(c.Runs), func(r *Row) string { return r.Policy })
	inTurn := Interleave(ofPolicy)
	chosen := map[string]*Row{}
	for _, r := range slices.Concat(preferred, inTurn[:len(ofPolicy)], c.Front(), inTurn) {
		if len(chosen) < limit && chosen[r.RunID] == nil {
			chosen[r.RunID] = r
		}
	}
	return Filter(c.Runs, func(r *Row) bool { return chosen[r.RunID] == r })
}
