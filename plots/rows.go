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

// This file has the figures with a row for each run: footprint and latency.

const rowHeight vg.Length = 18

func runRows(runs []*study.Row) axis {
	labels := make([]string, len(runs))
	for i, r := range runs {
		labels[i] = r.Marked()
	}
	return rows(labels)
}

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
	var all []float64
	for _, r := range runs {
		all = append(all, quantiles(r)...)
	}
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
