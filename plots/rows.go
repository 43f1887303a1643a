package plots

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/allocsim/allocsim/internal/study"
)

// This file has the figures with a row for each run or group of runs: footprint, latency and seeds.

const rowHeight vg.Length = 18

func runRows(runs []*study.Row) axis { return rows(study.Map(runs, (*study.Row).Marked)) }

func rowsHeight(n int) vg.Length { return rowHeight * (vg.Length(n) + 0.2) }

func (s *subject) footprint() []Figure {
	runs := study.Footprint.Sorted(s.shown)
	bound, _ := s.LowerBound()
	top := max(usualTop(runs), float64(bound))
	// The bars leave room for their figures.
	pn := &panel{x: linear("Peak footprint", study.Bytes, 0, 1.42*top), y: runRows(runs)}
	pn.x.ticks = study.Filter(pn.x.ticks, func(t plot.Tick) bool { return t.Value <= 1.05*top })
	pn.x.grid = false
	pn.add(func(pen pen) {
		for i, r := range runs {
			y, end, colour := -float64(i), min(study.Footprint.Of(r), 1.04*top), s.lookOf(r).colour
			if !r.Completed() {
				colour = blend(colour, paper, 0.7)
			}
			fillBox(pen.Canvas, colour, pen.at(0, y-0.34), pen.at(end, y+0.34))
			if end < study.Footprint.Of(r) { // the usual sign of a bar that was cut short
				pen.line(look{colour: paper}, 2.5, xy{0.99 * top, y - 0.4}, xy{1.01 * top, y + 0.4})
			}
			pen.FillText(labelText, pen.at(max(end, float64(bound)), y).Add(vg.Point{X: 4}), barText(r))
		}
		pen.line(reference, 0.8, xy{float64(bound), pn.y.min}, xy{float64(bound), pn.y.max})
	})
	p := page{marked: runs, legend: []key{lineKey(s.BoundText(), reference)}}
	p.setPanels(1, rowsHeight(len(runs)), pn)
	title := "Peak footprint against the lower bound"
	if study.AnySpilled(s.Runs) {
		title = "Peak footprint in SRAM against requested bytes"
	}
	return []Figure{{
		Name: "footprint", Title: title, page: p,
		Caption: "The most memory that each policy held, and how far that is above the peak of requested bytes. A pale bar is a run that failed.",
	}}
}

func barText(r *study.Row) string {
	switch {
	case r.OOM:
		return "out of memory"
	case !r.Completed():
		return "failed"
	case math.IsNaN(study.Overhead.Of(r)):
		return study.Footprint.Text(r)
	}
	return fmt.Sprintf("%s (%s)", study.Footprint.Text(r), study.Signed(study.Overhead.Of(r)))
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
	pn := &panel{x: logarithmic("Modelled latency of an allocation", study.Nanoseconds, all), y: runRows(runs)}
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
	p := page{marked: runs}
	for q, name := range []string{"median", "90th percentile", "99th percentile", "maximum"} {
		p.legend = append(p.legend, key{name, marker(q, look{colour: mutedInk})})
	}
	p.setPanels(1, rowsHeight(len(runs)), pn)
	return []Figure{{
		Name: "latency", Title: "Modelled allocation latency", page: p,
		Caption: "Requests that are served from the pool are fast; the tail is driver calls, copies and waiting for the device.",
	}}
}

const maxSeedRows = 24

func seedSpread(s *study.Study, colours palette) []Figure {
	all, by := s.Seeds(), study.AcrossCases(s.Runs)
	series := study.Filter(all, func(s study.Series) bool { return len(by.Values(s.Runs)) > 0 })
	if len(series) == 0 {
		return nil
	}
	p := page{subtitle: "Runs that differ only in the seed of their trace", legend: []key{
		markerKey("one seed", backdrop), markerKey("mean", look{colour: mutedInk, shape: diamond}), lineKey("± one standard deviation", look{colour: mutedInk}),
	}}
	if len(series) > maxSeedRows {
		ofPolicy := study.GroupBy(bestFirst(series, by), func(s study.Series) string { return s.Runs[0].Name() })
		series = study.Interleave(ofPolicy)[:maxSeedRows]
	}
	if len(series) < len(all) {
		p.note = fmt.Sprintf("Shown: the best %d of %d groups, taking the policies in turn.", len(series), len(all))
	}
	var labels []string
	var values []float64
	for _, one := range series {
		labels, values = append(labels, one.Marked()), append(values, by.Values(one.Runs)...)
		if failed := len(study.Filter(one.Runs, (*study.Row).Failed)); failed > 0 {
			labels[len(labels)-1] += fmt.Sprintf(" (%d failed)", failed)
		}
		p.marked = append(p.marked, one.Runs...)
	}
	pn := &panel{x: fitting(axisName(by), by.Unit, values).padded(), y: rows(labels)}
	pn.add(func(pen pen) {
		for i, one := range series {
			y, l := -float64(i), look{colour: colours.lookOf(one.Runs[0]).colour, shape: diamond}
			for _, v := range evenly(slices.Sorted(slices.Values(by.Values(one.Runs))), 50) {
				backdrop.mark(pen.Canvas, pen.at(v, y-0.28), 1.5)
			}
			mean, deviation := study.Spread(by.Values(one.Runs))
			if !math.IsNaN(deviation) {
				pen.line(l, 1.6, xy{mean - deviation, y}, xy{mean + deviation, y})
			}
			pen.marker(l, mean, y)
		}
	})
	p.setPanels(1, rowsHeight(len(series)), pn)
	return []Figure{{
		Name: "seeds", Title: "Mean and spread across seeds", page: p,
		Caption: "Over completed runs. A difference between policies that is smaller than their spread may be chance.",
	}}
}
