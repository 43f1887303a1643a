package plots

import (
	"slices"

	"gonum.org/v1/plot/vg"

	"github.com/allocsim/allocsim/internal/study"
)

const maxBackdropPoints = 600

// scatter marks the runs; the subject's shown ones get their own look, and an entry in the legend.
func (s *subject) scatter(pn *panel, runs []*study.Row, x, y func(*study.Row) float64) (p page) {
	others := study.Filter(runs, func(r *study.Row) bool { return !slices.Contains(s.shown, r) })
	p.marked = study.Filter(runs, func(r *study.Row) bool { return slices.Contains(s.shown, r) })
	for _, r := range p.marked {
		p.legend = append(p.legend, markerKey(r.Marked(), s.lookOf(r)))
	}
	if len(others) > 0 {
		p.legend = append(p.legend, markerKey("other runs", backdrop))
	}
	named := p.marked
	pn.add(func(pen pen) {
		for _, r := range evenly(others, maxBackdropPoints) {
			backdrop.mark(pen.Canvas, pen.at(x(r), y(r)), 1.6)
		}
		for _, r := range named {
			s.lookOf(r).mark(pen.Canvas, pen.at(x(r), y(r)), 3.6)
		}
	})
	return p
}

func (s *subject) pareto() []Figure {
	runs := study.Filter(s.Runs, (*study.Row).Completed)
	if len(runs) < 2 {
		return nil
	}
	x, y, top := s.Cost(), study.Footprint, usualTop(runs)
	bound, _ := s.LowerBound()
	footprints := study.Filter(y.Values(runs), func(v float64) bool { return v <= top })
	beyond, bounded := len(runs)-len(footprints), !study.AnySpilled(runs)
	if bounded {
		footprints = append(footprints, float64(bound))
	}
	pn := &panel{x: fitting(axisName(x), x.Unit, x.Values(runs)).padded(), y: around(axisName(y), y.Unit, footprints)}
	drawnAt := func(r *study.Row) float64 { return min(y.Of(r), pn.y.max) }
	pn.add(func(pen pen) {
		if bounded {
			pen.line(reference, 0.7, xy{pn.x.min, float64(bound)}, xy{pn.x.max, float64(bound)})
		}
		var stairs []xy
		level := pn.y.max
		for _, r := range s.Front() {
			stairs, level = append(stairs, xy{x.Of(r), level}, xy{x.Of(r), y.Of(r)}), y.Of(r)
		}
		pen.line(backdrop, 1.2, append(stairs, xy{pn.x.max, level})...)
	})
	p := s.scatter(pn, runs, x.Of, drawnAt)
	if p.legend = append(p.legend, lineKey("Pareto front", backdrop)); bounded {
		p.legend = append(p.legend, lineKey("lower bound", reference))
	}
	if failed := len(s.Runs) - len(runs); failed > 0 {
		p.note = "Not shown: " + study.Count(failed, "failed run") + ". "
	}
	if beyond > 0 {
		p.note += "On the top edge, but far above it: " + study.Count(beyond, "run") + "."
	}
	p.setPanels(1, 170, pn)
	return []Figure{{
		Name: "pareto", Title: "Memory against time cost", page: p,
		Caption: "Down and left is better. No run beats one on the Pareto front in both. " +
			"The stall is the modelled time that the host spends on the allocator's behalf. A hollow marker moves data or needs the future.",
	}}
}

func (s *subject) moved() []Figure {
	movers := study.Filter(s.Runs, func(r *study.Row) bool { return r.Completed() && r.MovesData })
	if !slices.ContainsFunc(movers, func(r *study.Row) bool { return r.BytesMoved > 0 }) {
		return nil
	}
	unmoved := study.Footprint.Sorted(study.Filter(s.Ranked(), (*study.Row).Ordinary))
	y := study.Measure{Name: "peak footprint saved", Unit: study.Bytes, Of: func(r *study.Row) float64 {
		samePolicy := max(slices.IndexFunc(unmoved, func(other *study.Row) bool { return other.Policy == r.Policy }), 0)
		return float64(unmoved[samePolicy].PeakPoolBytes - r.PeakPoolBytes)
	}}
	title, caption := "Memory saved against bytes moved", "Up and left is better. The saving is against the best run of the same policy "+
		"that moves no data, or, if none completed, against the best such run of any policy."
	if len(unmoved) == 0 {
		y, title = study.Footprint, "Peak footprint against bytes moved"
		caption = "Down and left is better. No run completed without moving data, so there is no saving to state."
	}
	pn := &panel{x: fitting("Bytes moved", study.Bytes, study.Moved.Values(movers)).padded(), y: fromZero(axisName(y), y.Unit, y.Values(movers)).padded()}
	pn.add(func(pen pen) { pen.line(backdrop, 0.7, xy{pn.x.min, 0}, xy{pn.x.max, 0}) })
	p := s.scatter(pn, movers, study.Moved.Of, y.Of)
	p.setPanels(1, vg.Length(min(100+10*len(movers), 170)), pn)
	return []Figure{{Name: "moved", Title: title, Caption: caption, page: p}}
}
