package study

import (
	"cmp"
	"slices"
)

// Objective returns what runs are ranked by: the footprint or, if blocks were spilled, the time,
// since a pool that spills is full under every policy.
func Objective(runs []*Row) Measure {
	if AnySpilled(runs) {
		return Elapsed
	}
	return Footprint
}

// AcrossCases returns the Objective in a form that different traces can share.
func AcrossCases(runs []*Row) Measure {
	if AnySpilled(runs) {
		return Elapsed
	}
	return Overhead
}

// Ranked returns the completed runs that can be ranked against each other. A baseline that resumed
// from the recorded layout is left out if its rivals began from repacked blocks, which flatters them.
func (c *Case) Ranked() []*Row {
	completed := Filter(c.Runs, (*Row).Completed)
	base := c.baseline
	if base != nil && !base.Estimate && slices.ContainsFunc(completed, func(r *Row) bool {
		return r.Estimate && r.Settings[Hardware] == base.Settings[Hardware]
	}) {
		return Filter(completed, func(r *Row) bool { return !r.Baseline })
	}
	return completed
}

// Best returns the ordinary runs that share the first place.
func (c *Case) Best(by Measure) []*Row { return by.Least(Filter(c.Ranked(), (*Row).Ordinary)) }

// Cost returns the time that is set against the footprint: the stall, unless blocks were spilled,
// which slows the kernels too.
func (c *Case) Cost() Measure {
	if AnySpilled(c.Runs) {
		return Elapsed
	}
	return Stall
}

// Front returns the ranked runs that no other beats in both cost and footprint, by rising cost.
func (c *Case) Front() []*Row {
	var front []*Row
	cost := c.Cost()
	for _, r := range cost.Sorted(Footprint.Sorted(c.Ranked())) {
		if last := len(front) - 1; last < 0 || r.PeakPoolBytes < front[last].PeakPoolBytes ||
			r.PeakPoolBytes == front[last].PeakPoolBytes && cost.Of(r) == cost.Of(front[last]) {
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

// Standing is how one policy, with its options, did over all the cases.
type Standing struct {
	Series
	// Completed counts its completed runs, and Wins the cases in which it was the best ordinary policy.
	Completed, Wins int
	// Overhead is the mean over its completed runs.
	Overhead float64
}

// Standings ranks the policies: fewest failures first, then least mean overhead.
func (s *Study) Standings() []Standing {
	by, wins := Objective(s.Runs), map[string]int{}
	for _, c := range s.Cases {
		for _, tied := range GroupBy(c.Best(by), (*Row).Name) {
			wins[tied[0].Name()]++
		}
	}
	var standings []Standing
	for _, runs := range GroupBy(s.Runs, (*Row).Name) {
		mean, _ := Spread(Overhead.Values(runs))
		standings = append(standings, Standing{Series{runs[0].Name(), runs}, len(Filter(runs, (*Row).Completed)), wins[runs[0].Name()], mean})
	}
	slices.SortStableFunc(standings, func(a, b Standing) int {
		return cmp.Or(cmp.Compare(len(a.Runs)-a.Completed, len(b.Runs)-b.Completed), cmp.Compare(nanLast(a.Overhead), nanLast(b.Overhead)))
	})
	return standings
}
