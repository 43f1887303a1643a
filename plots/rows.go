package plots

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/allocsim/allocsim/internal/study"
)

// This file has the figures with a row for each run or group of runs: footprint, latency and seeds.

const rowHeight vg.Length = 18

func rowsHeight(n int) vg.Length { return rowHeight * (vg.Length(n) + 0.2) }

func (s *subject) footprint() []Figure {
	by := study.Memory(s.Runs)
	runs := by.Sorted(s.shown)
	runs = slices.Concat(study.Filter(runs, (*study.Row).Ranked), study.Filter(runs, func(r *study.Row) bool { return !r.Ranked() }))
	bound, _ := s.LowerBound()
	size := func(r *study.Row) float64 { // a run that found no capacity has no bar
		if math.IsNaN(by.Of(r)) {
			return 0
		}
		return by.Of(r)
	}
	top := max(usualMax(runs, size), float64(bound))
	p := page{marks: study.MarksOfRuns(runs), legend: []key{lineKey(s.BoundText(), reference)}}
	pn := &panel{x: linear(axisName(by), study.Bytes, 0, 1.08*top), y: rows(study.Map(runs, p.marks.Run))}
	pn.addFigures("", study.Map(runs, func(r *study.Row) string { return barText(by, r) }))
	pn.add(func(pen pen) {
		for i, r := range runs {
			y, end, colour := -float64(i), min(size(r), pn.x.max), s.lookOf(r).colour
			if !r.Ranked() {
				colour = blend(colour, paper, 0.7)
			}
			fillBox(pen.Canvas, colour, pen.at(0, y-0.34), pen.at(end, y+0.34))
			if end < size(r) { // the usual sign of a bar that was cut short
				pen.line(look{colour: paper}, 2.5, xy{1.03 * top, y - 0.4}, xy{1.05 * top, y + 0.4})
			}
		}
		pen.line(reference, 0.8, xy{float64(bound), pn.y.min}, xy{float64(bound), pn.y.max})
	})
	p.setPanels(1, rowsHeight(len(runs)), pn)
	title, caption := axisName(by)+" against the lower bound", "The most memory that each policy held"
	if by.Name == study.Needed.Name {
		caption = "The least memory in which each policy completes"
	}
	if study.AnySpilled(s.Runs) {
		title = "Peak footprint in SRAM against requested bytes"
	}
	return []Figure{{
		Name: "footprint", Title: title, page: p,
		Caption: caption + ", and how far that is above the peak of requested bytes. A pale bar is a run that is not ranked.",
	}}
}

func barText(by study.Measure, r *study.Row) string {
	switch {
	case r.OOM:
		return "out of memory"
	case !r.Completed():
		return "failed"
	case r.Resumed:
		return by.Text(r) + ", not ranked"
	case math.IsNaN(study.Overhead.Of(r)):
		return by.Text(r)
	}
	return fmt.Sprintf("%s (%s)", by.Text(r), study.Signed(study.Overhead.Of(r)))
}

func (s *subject) latency() []Figure {
	quantiles := func(r *study.Row) []float64 {
		return []float64{
			study.Value(r.AllocLatencyP50Ns), study.Value(r.AllocLatencyP90Ns),
			study.Value(r.AllocLatencyP99Ns), study.Value(r.AllocLatencyMaxNs),
		}
	}
	runs := study.Filter(s.shown, func(r *study.Row) bool { return !slices.ContainsFunc(quantiles(r), math.IsNaN) })
	if len(runs) == 0 {
		return nil
	}
	all := slices.Concat(study.Map(runs, quantiles)...)
	// Quantiles often coincide, so each marker is smaller than the one that it may cover.
	marker := func(quantile int, l look) func(draw.Canvas, vg.Point) {
		return func(c draw.Canvas, at vg.Point) {
			if quantile == 3 {
				c.StrokeLine2(look{colour: l.colour}.stroke(1.4), at.X, at.Y-5.5, at.X, at.Y+5.5)
				return
			}
			m := look{colour: l.colour, shape: []shape{circle, square, diamond}[quantile]}
			radius := []vg.Length{2.1, 3.3, 5}[quantile]
			m.mark(c, at, radius)
			if m.colour = paper; quantile > 0 {
				m.mark(c, at, radius-0.8)
			}
		}
	}
	p := page{marks: study.MarksOfRuns(runs)}
	pn := &panel{x: logarithmic("Modelled latency of an allocation", study.Nanoseconds, all), y: rows(study.Map(runs, p.marks.Run))}
	pn.x = pn.x.padded()
	pn.add(func(pen pen) {
		for i, r := range runs {
			y, l, values := -float64(i), look{colour: s.lookOf(r).colour}, quantiles(r)
			pen.line(l, 1, xy{values[0], y}, xy{values[3], y})
			for q, v := range slices.Backward(values) {
				marker(q, l)(pen.Canvas, pen.at(v, y))
			}
		}
	})
	for q, name := range []string{"median", "90th percentile", "99th percentile", "maximum"} {
		p.legend = append(p.legend, key{name, marker(q, look{colour: mutedInk})})
	}
	p.setPanels(1, rowsHeight(len(runs)), pn)
	return []Figure{{
		Name: "latency", Title: "Modelled allocation latency", page: p,
		Caption: "Requests that are served from the pool are fast; the tail is driver calls, copies and waiting for the device.",
	}}
}

func seedSpread(s *study.Study, colours palette) (figures []Figure) {
	all, by := s.Seeds(), inFull(study.AcrossCases(s.Runs), s.Runs)
	values := by.Values(study.RunsOf(all))
	if len(values) == 0 {
		return nil
	}
	x := fitting(axisName(by), by.Unit, values).padded()
	for _, series := range inParts(all, maxRows) {
		p := page{subtitle: "Runs that differ only in the seed of their trace", marks: study.MarksOf(series), legend: []key{
			markerKey("one seed", backdrop), markerKey("mean", look{colour: mutedInk, shape: diamond}), lineKey("± one standard deviation", look{colour: mutedInk}),
		}}
		pn := &panel{x: x, y: rows(study.Map(series, func(one study.Series) string {
			if failed := len(study.Filter(one.Runs, (*study.Row).Failed)); failed > 0 {
				return fmt.Sprintf("%s (%d failed)", p.marks.Series(one), failed)
			}
			return p.marks.Series(one)
		}))}
		pn.add(func(pen pen) {
			for i, one := range series {
				y, l := -float64(i), look{colour: colours.lookOf(one.Runs[0]).colour, shape: diamond}
				for _, v := range by.Values(one.Runs) {
					backdrop.mark(pen.Canvas, pen.at(v, y-0.28), 1.5)
				}
				if slices.ContainsFunc(one.Runs, (*study.Row).Failed) {
					continue
				}
				mean, deviation := study.Spread(by.Values(one.Runs))
				if !math.IsNaN(deviation) {
					pen.line(l, 1.6, xy{mean - deviation, y}, xy{mean + deviation, y})
				}
				pen.marker(l, mean, y)
			}
		})
		p.setPanels(1, rowsHeight(len(series)), pn)
		figures = append(figures, Figure{
			Name: "seeds", Title: "Mean and spread across seeds", page: p,
			Caption: "A difference between policies that is smaller than their spread may be chance. A policy that failed with any seed has no mean.",
		})
	}
	return numbered(figures)
}
