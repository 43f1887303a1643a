package study

import (
	"cmp"
	"math"
	"slices"

	"github.com/allocsim/allocsim/sim/result"
)

// Summary is how each policy did across the cases.
//
// Every figure is over the same cases for all policies. A failure counts as an infinite ratio, since
// leaving its case out would reward a policy for failing where it does worst.
type Summary struct {
	// Standings has the policies with fewest failures first, and among those the least mean.
	Standings []Standing
	// Compared has the runs of each case that wins are counted over. Measured is those that the means
	// are over: all but the cases in which blocks were spilled.
	Compared, Measured [][]*Row
	// LeftOut counts the other cases, by cause: "2 cases that no policy completed".
	LeftOut []string
}

// Standing is how one policy, with its options, did. Its Series has all its runs.
type Standing struct {
	Series
	result.Summary
	// OverBound has its ratio to the lower bound in each measured case: +Inf if it failed, and NaN if
	// it resumed from the recorded layout.
	OverBound []float64
}

// Rows returns the rows of summary.parquet.
func (s *Summary) Rows() []result.Summary {
	return Map(s.Standings, func(p Standing) result.Summary { return p.Summary })
}

// Summary sums up the study.
func (s *Study) Summary() *Summary {
	sum := &Summary{}
	for _, c := range s.Cases {
		sum.Compared = append(sum.Compared, c.contests()...)
	}
	sum.Compared = sum.keep(sum.Compared, some((*Row).Completed), "that no policy completed")
	if slices.ContainsFunc(sum.Compared, some((*Row).AtSmallest)) {
		sum.Compared = sum.keep(sum.Compared, some((*Row).AtSmallest), "at a given capacity, as the others sought the smallest")
	}
	if sameStart := none(func(r *Row) bool { return r.Resumed }); slices.ContainsFunc(sum.Compared, sameStart) {
		sum.Compared = sum.keep(sum.Compared, sameStart, "in which the recorded allocator alone resumed from the recorded layout")
	}
	sum.Measured = sum.keep(sum.Compared, none(func(r *Row) bool { return r.Completed() && math.IsNaN(overhead(r)) }),
		"in which blocks were spilled, or none was requested")

	wins := map[string]int64{}
	for _, runs := range sum.Compared {
		for _, r := range Winners(runs) {
			wins[r.Name()]++
		}
	}
	byName := Map(sum.Measured, func(runs []*Row) map[string]*Row {
		named := map[string]*Row{}
		for _, r := range runs {
			named[r.Name()] = r
		}
		return named
	})
	baselines := Map(sum.Measured, s.rankedBaseline)
	for _, runs := range GroupBy(s.Runs, (*Row).Name) {
		name := runs[0].Name()
		standing := newStanding(runs, Map(byName, func(named map[string]*Row) *Row { return named[name] }), baselines)
		if standing.ComparedCases = int64(len(sum.Compared)); runs[0].Ordinary() {
			standing.Wins = new(wins[name])
		}
		sum.Standings = append(sum.Standings, standing)
	}
	slices.SortStableFunc(sum.Standings, func(a, b Standing) int {
		return cmp.Or(
			cmp.Compare(a.Cases-a.Completed, b.Cases-b.Completed),
			cmp.Compare(nanLast(Value(a.GeomeanOverBound)), nanLast(Value(b.GeomeanOverBound))),
			cmp.Compare(nanLast(Value(a.MedianOverBound)), nanLast(Value(b.MedianOverBound))),
		)
	})
	return sum
}

// contests splits a case that lists one policy under several settings, so that no part has a policy twice.
func (c *Case) contests() [][]*Row {
	if Distinct(c.Runs, (*Row).Name) == len(c.Runs) {
		return [][]*Row{c.Runs}
	}
	return GroupBy(c.Runs, func(r *Row) [settingAxes]Level { return r.Settings })
}

func some(holds func(*Row) bool) func([]*Row) bool {
	return func(runs []*Row) bool { return slices.ContainsFunc(runs, holds) }
}

func none(holds func(*Row) bool) func([]*Row) bool {
	return func(runs []*Row) bool { return !slices.ContainsFunc(runs, holds) }
}

// keep returns the cases that pass, and notes what the others are.
func (s *Summary) keep(cases [][]*Row, passes func([]*Row) bool, others string) [][]*Row {
	kept := Filter(cases, passes)
	if dropped := len(cases) - len(kept); dropped > 0 {
		s.LeftOut = append(s.LeftOut, Count(dropped, "case")+" "+others)
	}
	return kept
}

func (s *Study) rankedBaseline(runs []*Row) *Row {
	if i := slices.IndexFunc(runs, s.isBaseline); i >= 0 && runs[i].Ranked() {
		return runs[i]
	}
	return nil
}

// newStanding sums up a policy's runs. measured and baselines have a run, or nil, for each measured case.
func newStanding(runs, measured, baselines []*Row) Standing {
	first := runs[0]
	p := Standing{Series: Series{first.Name(), runs}, Summary: result.Summary{
		Spec: first.Spec, MovesData: first.MovesData, NeedsFuture: first.NeedsFuture,
		Cases: int64(len(runs)), Completed: int64(len(Filter(runs, (*Row).Completed))),
	}}
	figures := func(of func(*Row) float64) []float64 {
		return Map(measured, func(r *Row) float64 {
			switch {
			case r == nil || r.Failed():
				return math.Inf(1)
			case r.Resumed:
				return math.NaN()
			}
			return of(r)
		})
	}
	p.OverBound = figures(func(r *Row) float64 { return memory(r) / float64(r.Case.bound) })
	p.GeomeanOverBound, p.MedianOverBound, p.WorstOverBound = describeRatios(p.OverBound)
	p.MeanStallNs, p.MeanBytesMoved = finite(mean(figures(Stall.Of))), finite(mean(figures(Moved.Of)))

	var overBaseline []float64
	for i, size := range figures(memory) {
		if baselines[i] != nil {
			overBaseline = append(overBaseline, size/memory(baselines[i]))
		}
	}
	p.GeomeanOverBaseline, p.MedianOverBaseline, p.WorstOverBaseline = describeRatios(overBaseline)
	baselines = Filter(baselines, func(r *Row) bool { return r != nil })
	if p.BaselineCases = int64(len(baselines)); Distinct(baselines, (*Row).Name) == 1 {
		p.BaselineSpec = &baselines[0].Spec
	}
	return p
}

func describeRatios(ratios []float64) (geomean, median, worst *float64) {
	if len(ratios) == 0 || slices.ContainsFunc(ratios, math.IsNaN) {
		return nil, nil, nil
	}
	sorted, last := slices.Sorted(slices.Values(ratios)), len(ratios)-1
	return finite(Geomean(ratios)), finite((sorted[last/2] + sorted[(last+1)/2]) / 2), finite(sorted[last])
}

// Geomean returns the geometric mean, which is NaN of no values.
func Geomean(ratios []float64) float64 { return math.Exp(mean(Map(ratios, math.Log))) }

func mean(values []float64) float64 {
	mean, _ := Spread(values)
	return mean
}

// finite is the inverse of Value.
func finite(v float64) *float64 {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return nil
	}
	return &v
}
