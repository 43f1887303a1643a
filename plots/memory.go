package plots

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

func topOf(r *study.Row) float64 { return float64(max(r.PeakPoolBytes, r.PeakRequestedBytes)) }

// usualMax returns the greatest value within 2.5 times the median, since an outlier would flatten
// the others. The median is that of the completed runs, as the rest stop short.
func usualMax(runs []*study.Row, of func(*study.Row) float64) (top float64) {
	typical := study.Filter(runs, (*study.Row).Completed)
	if len(typical) == 0 {
		typical = runs
	}
	median := of(study.Measure{Of: of}.Sorted(typical)[(len(typical)-1)/2])
	for _, r := range runs {
		if v := of(r); v <= 2.5*median || median == 0 {
			top = max(top, v)
		}
	}
	return top
}

// ceiling returns the memory that the shown runs were allowed, or infinity if they differ in it.
func (s *subject) ceiling() (name string, bytes float64) {
	first := s.shown[0]
	axis := study.Capacity
	if limit := first.Settings[study.Limit]; limit.Numeric && limit.Number < first.Settings[axis].Number {
		axis = study.Limit
	}
	if !first.Settings[axis].Numeric || study.Distinct(s.shown, func(r *study.Row) study.Level { return r.Settings[axis] }) > 1 {
		return "", math.Inf(1)
	}
	return first.Describe([]study.Setting{axis}), first.Settings[axis].Number
}

func (s *subject) memory() []Figure {
	pools := s.curves(eventOf, func(s *result.Sample) float64 { return float64(s.PoolBytes) })
	if len(pools) == 0 {
		return nil
	}
	// All runs are asked for the same bytes; the one that got furthest shows most of them.
	requested := slices.MaxFunc(s.curves(eventOf, func(s *result.Sample) float64 { return float64(s.RequestedBytes) }),
		func(a, b curve) int { return int(a.points[len(a.points)-1].x - b.points[len(b.points)-1].x) }).points
	p := page{marks: marksOfCurves(pools), legend: []key{boxKey("requested", look{colour: wash})}}
	by, usual := study.Memory(s.shown), usualMax(s.shown, topOf)
	label := func(r *study.Row) string { return p.marks.Run(r) + " (" + cmp.Or(by.Text(r), "none") + ")" }
	p.say("In brackets: the %s.", by.Name)
	ceilingName, ceiling := s.ceiling()
	x := linear(eventsName, study.Plain, 0, requested[len(requested)-1].x)
	var panels []*panel
	hasCeiling := false
	add := func(title string, curves []curve, top float64) {
		if ceiling < 1.25*top {
			top, hasCeiling = max(top, ceiling), true
		}
		pn := &panel{title: title, x: x, y: fromZero("Memory", study.Bytes, []float64{top}), legend: s.curveKeys(curves, label)}
		pn.add(func(pen pen) {
			pen.area(wash, thinned(requested, x.max/lineResolution, highest))
			if ceiling <= top {
				pen.line(reference, 0.7, xy{0, ceiling}, xy{x.max, ceiling})
			}
		})
		s.addCurves(pn, curves, highest)
		panels = append(panels, pn)
	}
	for _, curves := range inParts(study.Filter(pools, func(c curve) bool { return topOf(c.run) <= usual }), maxLinesPerPanel) {
		add("", curves, usual)
	}
	for _, curves := range inParts(study.Filter(pools, func(c curve) bool { return topOf(c.run) > usual }), maxLinesPerPanel) {
		add("On a larger scale", curves, slices.Max(study.Map(curves, func(c curve) float64 { return topOf(c.run) })))
	}
	if hasCeiling {
		p.legend = append(p.legend, lineKey(ceilingName, reference))
	}
	p.setPanels(1, 170/vg.Length(math.Pow(float64(len(panels)), 0.6)), panels...)
	return []Figure{{
		Name: "memory", Title: "Memory held against memory requested", page: p,
		Caption: "Each line is the memory that a policy holds from the driver; the grey area is what the program has asked for. " +
			"Both keep the highest point of each short stretch. Lines that coincide are striped.",
	}}
}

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
		smoothed := study.Map(curves, func(c curve) curve { return curve{c.run, thinned(c.points, x.max/80, average)} })
		_, ys := coordinates(smoothed)
		pn.y = fromZero(name, study.Ratio, ys)
		s.addCurves(pn, smoothed, average)
		panels = append(panels, pn)
	}
	if len(external) > 0 {
		for _, curves := range inParts(external, maxLinesPerPanel) {
			add("Free memory outside the largest hole", "External", curves)
		}
	}
	if len(internal) > 0 {
		add("Memory in blocks that was not asked for", "Internal", internal)
	}
	panels[len(panels)-1].x = x
	ofRun := study.GroupBy(all, func(c curve) *study.Row { return c.run })
	named := study.Map(ofRun, func(curves []curve) curve { return curves[0] })
	p := page{marks: marksOfCurves(named), note: "Lines are means over short stretches."}
	p.legend = s.curveKeys(named, p.marks.Run)
	p.setPanels(1, vg.Length(min(85, 260/len(panels))), panels...)
	return []Figure{{
		Name: "fragmentation", Title: "Fragmentation over time", page: p,
		Caption: "External fragmentation is 1 − largest free extent ÷ free bytes in the pool, so it can be high while few bytes are free. " +
			"Internal fragmentation is 1 − requested bytes ÷ bytes of the blocks held for them.",
	}}
}
