package plots

import (
	"slices"

	"gonum.org/v1/plot/vg"

	"github.com/allocsim/allocsim/internal/study"
)

// scatter marks the runs. The subject's shown ones get a look of their own, and an entry in the
// legend with their memory.
func (s *subject) scatter(pn *panel, runs []*study.Row, x, y func(*study.Row) float64) (p page) {
	by := study.Memory(s.Runs)
	others := study.Filter(runs, func(r *study.Row) bool { return !slices.Contains(s.shown, r) })
	named := by.Sorted(study.Filter(runs, func(r *study.Row) bool { return slices.Contains(s.shown, r) }))
	looks := study.Map(named, s.lookOf)
	p.marks = study.MarksOfRuns(named)
	for i, r := range named {
		p.legend = append(p.legend, markerKey(p.marks.Run(r)+" ("+by.Text(r)+")", looks[i]))
	}
	if len(others) > 0 {
		p.legend = append(p.legend, markerKey("other runs", backdrop))
	}
	if p.say("In brackets: the %s.", by.Name); len(named) > 1 {
		p.say("A marker that would hide another is tied to its place by a thin line.")
	}
	pn.add(func(pen pen) {
		for _, r := range others {
			backdrop.mark(pen.Canvas, pen.at(x(r), y(r)), 1.6)
		}
		pen.markApart(study.Map(named, func(r *study.Row) []xy { return []xy{{x(r), y(r)}} }), looks, 3.2)
	})
	return p
}

func (s *subject) pareto() []Figure {
	runs := s.Ranked()
	if len(runs) < 2 {
		return nil
	}
	// An overhead spreads out the runs near the bound, and still leaves room for one far above it.
	x, y := s.Cost(), inFull(study.Overhead, runs)
	yAxis := fitting(axisName(y), y.Unit, y.Values(runs)).padded()
	if len(y.Values(runs)) < len(runs) {
		y = study.Memory(runs)
		yAxis = around(axisName(y), y.Unit, y.Values(runs))
	}
	pn := &panel{title: yAxis.name, x: fitting(axisName(x), x.Unit, x.Values(runs)).padded(), y: yAxis.unnamed()}
	pn.add(func(pen pen) {
		var stairs []xy
		level := pn.y.max
		for _, r := range s.Front() {
			stairs, level = append(stairs, xy{x.Of(r), level}, xy{x.Of(r), y.Of(r)}), y.Of(r)
		}
		pen.line(backdrop, 1.2, append(stairs, xy{pn.x.max, level})...)
	})
	p := s.scatter(pn, runs, x.Of, y.Of)
	p.legend = append(p.legend, lineKey("Pareto front", backdrop))
	if failed := len(study.Filter(s.Runs, (*study.Row).Failed)); failed > 0 {
		p.say("Not ranked: %s.", study.Count(failed, "failed run"))
	}
	for _, r := range study.Filter(s.Runs, func(r *study.Row) bool { return r.Resumed && r.Completed() }) {
		p.say("Not ranked: %s (%s, %s), which alone resumed from the recorded layout.", r.Label, study.Memory(s.Runs).Text(r), x.Text(r))
	}
	p.setPanels(1, 170, pn)
	return []Figure{{
		Name: "pareto", Title: "Memory against time cost", page: p,
		Caption: "Down and left is better. No run beats one on the Pareto front in both. " +
			"The stall is the modelled time that the host spends on the allocator's behalf. A hollow marker moves data or needs the future.",
	}}
}

func (s *subject) moved() []Figure {
	movers := study.Filter(s.Runs, func(r *study.Row) bool { return r.Ranked() && r.MovesData })
	if !slices.ContainsFunc(movers, func(r *study.Row) bool { return r.BytesMoved > 0 }) {
		return nil
	}
	by := study.Memory(s.Runs)
	unmoved := by.Sorted(study.Filter(s.Ranked(), (*study.Row).Ordinary))
	y := study.Measure{Name: by.Name + " saved", Unit: study.Bytes, Of: func(r *study.Row) float64 {
		samePolicy := max(slices.IndexFunc(unmoved, func(other *study.Row) bool { return other.Policy == r.Policy }), 0)
		return by.Of(unmoved[samePolicy]) - by.Of(r)
	}}
	title, caption := "Memory saved against bytes moved", "Up and left is better. The saving is against the best run of the same policy "+
		"that moves no data, or, if none completed, against the best such run of any policy."
	if len(unmoved) == 0 {
		y, title = by, axisName(by)+" against bytes moved"
		caption = "Down and left is better. No run completed without moving data, so there is no saving to state."
	}
	pn := &panel{x: fitting("Bytes moved", study.Bytes, study.Moved.Values(movers)).padded(), y: fromZero(axisName(y), y.Unit, y.Values(movers)).padded()}
	pn.add(func(pen pen) { pen.line(backdrop, 0.7, xy{pn.x.min, 0}, xy{pn.x.max, 0}) })
	p := s.scatter(pn, movers, study.Moved.Of, y.Of)
	p.setPanels(1, vg.Length(min(100+10*len(movers), 170)), pn)
	return []Figure{{Name: "moved", Title: title, Caption: caption, page: p}}
}
