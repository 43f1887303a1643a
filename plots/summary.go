package plots

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/allocsim/allocsim/internal/study"
)

// This file has the figures of the summary across traces.

// spread is how far a policy lies over the lower bound in each case that it completed, least first.
type spread struct {
	study.Series
	overheads []float64
	failed    int
	// mean is geometric, and NaN if the policy failed a case.
	mean float64
}

// summary is the policies, best first, over the cases that the summary's means are over.
type summary struct {
	spreads []spread
	cases   int
	// noun is what the cases are called.
	noun string
	by   study.Measure
	// page has the subtitle and the notes on what was left out.
	page page
}

func summaryFigures(s *study.Study, colours palette) []Figure {
	if s.Traces() < 2 {
		return nil
	}
	sum := newSummary(s)
	figures := sum.distribution(colours)
	if tried := completions(s, colours); tried != nil && sum.by.Name != study.Needed.Name {
		return append(figures, tried...)
	}
	return append(figures, sum.headroom(colours)...)
}

func newSummary(s *study.Study) summary {
	all := s.Summary()
	runs := slices.Concat(all.Measured...)
	sum := summary{cases: len(all.Measured), noun: "case", by: study.Memory(runs)}
	if sum.cases == study.Distinct(runs, (*study.Row).TraceKey) {
		sum.noun = "trace"
	}
	sum.page.subtitle = study.Count(sum.cases, sum.noun) + ", the same for every policy"
	for _, cases := range all.LeftOut {
		sum.page.say("Left out: %s.", cases)
	}
	for _, standing := range all.Standings {
		if slices.ContainsFunc(standing.OverBound, math.IsNaN) {
			sum.page.say("Left out: %s, which alone resumed from the recorded layout.", standing.Label)
		} else if sum.cases > 0 {
			one := spread{Series: standing.Series, mean: study.Value(standing.GeomeanOverBound) - 1}
			one.Runs = study.Filter(one.Runs, func(r *study.Row) bool { return !r.Resumed })
			ratios := study.Filter(slices.Sorted(slices.Values(standing.OverBound)), func(v float64) bool { return !math.IsInf(v, 1) })
			one.overheads, one.failed = study.Map(ratios, func(v float64) float64 { return v - 1 }), sum.cases-len(ratios)
			sum.spreads = append(sum.spreads, one)
		}
	}
	return sum
}

// overheadAxis spans every policy in every case.
func (s summary) overheadAxis(name string) axis {
	return fitting(name, study.Ratio, slices.Concat(study.Map(s.spreads, func(one spread) []float64 { return one.overheads })...)).padded()
}

func seriesOf(spreads []spread) []study.Series {
	return study.Map(spreads, func(one spread) study.Series { return one.Series })
}

func (s summary) distribution(colours palette) (figures []Figure) {
	meanLook := look{colour: ink, shape: diamond, hollow: true}
	median := func(c draw.Canvas, at vg.Point) {
		c.StrokeLine2(look{colour: ink}.stroke(1.2), at.X, at.Y-5, at.X, at.Y+5)
	}
	name := axisName(s.by) + " " + study.Overhead.Name
	for _, spreads := range inParts(s.spreads, maxRows) {
		p := s.page
		p.marks = study.MarksOf(seriesOf(spreads))
		p.legend = []key{markerKey("one "+s.noun, look{colour: mutedInk}), {"median", median}, markerKey("geometric mean", meanLook)}
		pn := &panel{x: s.overheadAxis(name), y: rows(study.Map(spreads, func(one spread) string { return p.marks.Series(one.Series) }))}
		pn.addFigures("mean", study.Map(spreads, func(one spread) string {
			if one.failed > 0 {
				return fmt.Sprintf("%d failed", one.failed)
			}
			return study.Ratio.Format(one.mean)
		}))
		pn.add(func(pen pen) {
			for i, one := range spreads {
				y, l := -float64(i), look{colour: colours[one.Label].colour}
				low, high := extent(one.overheads)
				pen.line(look{colour: blend(l.colour, paper, 0.6)}, 1, xy{low, y}, xy{high, y})
				if last := s.cases - 1; (last+1)/2 < len(one.overheads) {
					median(pen.Canvas, pen.at((one.overheads[last/2]+one.overheads[(last+1)/2])/2, y))
				}
				pen.marker(meanLook, one.mean, y)
				// The dots come last, since the mean is filled white and would hide one.
				for j, v := range one.overheads { // neighbours take turns in three lanes, so that none hides another
					l.mark(pen.Canvas, pen.at(v, y+0.22*float64(j%3-1)), 1.7)
				}
			}
		})
		p.setPanels(1, rowsHeight(len(spreads)), pn)
		figures = append(figures, Figure{
			Name: "distribution", Title: name, page: p,
			Caption: "Each policy over all the cases, best first. A failure counts as infinitely far over, so a policy that fails has no mean.",
		})
	}
	return numbered(figures)
}

// headroom climbs at each case's overhead. Only a needed capacity tells where a run completes: with
// less memory than its footprint, a policy may give up its cache and go on.
func (s summary) headroom(colours palette) []Figure {
	x := s.overheadAxis(headroomName)
	lines := study.Map(s.spreads, func(one spread) []xy {
		line, share := []xy{{x.min, 0}}, 0.0
		for i, v := range one.overheads {
			next := float64(i+1) / float64(s.cases)
			line, share = append(line, xy{v, share}, xy{v, next}), next
		}
		return append(line, xy{x.max, share})
	})
	f := Figure{Title: "Share of " + s.noun + "s that complete", page: s.page}
	if s.by.Name != study.Needed.Name {
		f.Title = "Share of " + s.noun + "s whose footprint fits"
		f.page.say("Footprints are with the memory that was given; with less, a policy may hold less.")
	}
	return shareFigures(f, x, seriesOf(s.spreads), lines, colours, false)
}

const headroomName = "Headroom over the lower bound"

// headroomOf returns the headroom of a run whose capacity is a multiple of the lower bound, or else NaN.
func headroomOf(r *study.Row) float64 {
	if r.CapacityRule != nil {
		if multiple, err := strconv.ParseFloat(strings.TrimSuffix(*r.CapacityRule, "x"), 64); err == nil {
			return multiple - 1
		}
	}
	return math.NaN()
}

// completions is the headroom figure of runs that were tried at multiples of the lower bound.
func completions(s *study.Study, colours palette) []Figure {
	runs := study.Filter(s.Runs, func(r *study.Row) bool { return !math.IsNaN(headroomOf(r)) })
	if len(runs) == 0 || study.AnySpilled(runs) {
		return nil
	}
	f, traces := Figure{Title: "Share of traces that complete"}, study.GroupBy(runs, (*study.Row).TraceKey)
	resumed := func(r *study.Row) bool { return r.Resumed }
	if alike := study.Filter(traces, func(runs []*study.Row) bool { return !slices.ContainsFunc(runs, resumed) }); len(alike) == 0 {
		f.page.say("Left out: the baseline, which alone resumed from the recorded layout.")
		runs = study.Filter(runs, func(r *study.Row) bool { return !r.Baseline })
	} else if len(alike) < len(traces) {
		f.page.say("Left out: %s on which the baseline alone resumed from the recorded layout.", study.Count(len(traces)-len(alike), "trace"))
		runs, traces = slices.Concat(alike...), alike
	}
	f.page.subtitle = study.Count(len(traces), "trace") + ", the same for every policy; markers are the capacities that were tried"
	series := study.Map(study.GroupBy(runs, (*study.Row).Name), func(runs []*study.Row) study.Series { return study.Series{Label: runs[0].Name(), Runs: runs} })
	lines := study.Map(series, func(one study.Series) []xy {
		line := study.Map(study.GroupBy(one.Runs, headroomOf), func(at []*study.Row) xy {
			return xy{headroomOf(at[0]), float64(len(study.Filter(at, (*study.Row).Completed))) / float64(len(at))}
		})
		return slices.SortedFunc(slices.Values(line), func(a, b xy) int { return cmp.Compare(a.x, b.x) })
	})
	return shareFigures(f, fitting(headroomName, study.Ratio, study.Map(runs, headroomOf)).padded(), series, lines, colours, true)
}

// shareFigures draws a line for each series, a few to a panel.
func shareFigures(f Figure, x axis, series []study.Series, lines [][]xy, colours palette, markEvery bool) (figures []Figure) {
	f.Name, f.Caption = "headroom", "Headroom is the memory that a policy is given beyond the peak of requested bytes. "+
		"Up and left is better. Lines that coincide are striped."
	y := linearIn(4, "Share", study.Ratio, 0, 1)
	y.min, y.max = -0.04, 1.04
	for _, part := range inParts(series, maxWholeCase) {
		f.page.marks = study.MarksOf(part)
		var panels []*panel
		for _, group := range inParts(part, maxLinesPerPanel-1) {
			pn, own := &panel{x: x, y: y}, lines[:len(group)]
			lines = lines[len(group):]
			pn.legend = study.Map(group, func(one study.Series) key { return markedLineKey(f.page.marks.Series(one), colours[one.Label]) })
			pn.add(func(pen pen) {
				places := pen.overlaps(own)
				for i, one := range group {
					pen.line(places[i].apply(colours[one.Label]), 1.3, own[i]...)
				}
				marked := slices.Clone(own)
				for i, line := range own {
					if !markEvery { // one marker tells the lines apart in grey, each at another height
						marked[i] = line[(i+1)*(len(line)-1)/(len(own)+1):][:1]
					}
				}
				pen.markApart(marked, study.Map(group, func(one study.Series) look { return colours[one.Label] }), 2.4)
			})
			panels = append(panels, pn)
		}
		f.page.setPanels(1, 140/vg.Length(math.Sqrt(float64(len(panels)))), panels...)
		figures = append(figures, f)
	}
	return numbered(figures)
}
