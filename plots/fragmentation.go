package plots

import (
	"slices"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

func (s *subject) fragmentation() []Figure {
	external := s.curves(eventOf, func(s *result.Sample) float64 { return study.Value(s.ExternalFragmentation) })
	internal := s.curves(eventOf, func(s *result.Sample) float64 { return study.Value(s.InternalFragmentation) })
	all := slices.Concat(internal, external)
	if len(all) == 0 {
		return nil
	}
	xs, _ := coordinates(all)
	x := linear(eventsName, study.Plain, 0, slices.Max(xs))
	var panels []*panel
	add := func(title, name string, curves []curve) {
		pn := &panel{title: title, x: x.unnamed()}
		var smoothed []curve
		for _, c := range curves {
			smoothed = append(smoothed, curve{c.run, thinned(c.points, x.max/80, average)})
		}
		_, ys := coordinates(smoothed)
		pn.y = fromZero(name, study.Ratio, ys)
		s.addCurves(pn, smoothed, average)
		panels = append(panels, pn)
	}
	if len(external) > 0 {
		for _, curves := range inPanels(external) {
			add("Free memory outside the largest hole", "External", curves)
		}
	}
	if len(internal) > 0 {
		add("Memory in blocks that was not asked for", "Internal", internal)
	}
	panels[len(panels)-1].x = x
	var named []curve
	for _, curves := range study.GroupBy(all, func(c curve) *study.Row { return c.run }) {
		named = append(named, curves[0])
	}
	p := s.curvePage(named, (*study.Row).Marked)
	p.setPanels(1, 85, panels...)
	return []Figure{{
		Name: "fragmentation", Title: "Fragmentation over time", page: p,
		Caption: "External fragmentation is 1 − largest free extent ÷ free bytes in the pool, so it can be high while few bytes are free. " +
			"Internal fragmentation is 1 − requested bytes ÷ bytes of the blocks held for them. Lines are means over short stretches.",
	}}
}
