package plots

import (
	"math"
	"slices"

	"gonum.org/v1/plot/vg"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

// usualTop returns the greatest footprint, leaving out outliers that would flatten the other lines.
func usualTop(runs []*study.Row) float64 {
	return usualMax(runs, func(r *study.Row) float64 { return float64(max(r.PeakPoolBytes, r.PeakRequestedBytes)) })
}

// usualMax returns the greatest value within 2.5 times the median. The median is that of the
// completed runs, since the others stop short.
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
	if study.Distinct(s.shown, func(r *study.Row) study.Level { return r.Settings[axis] }) > 1 {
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
	top := usualTop(s.shown)
	p := s.curvePage(pools, func(r *study.Row) string {
		return r.Marked() + " (" + study.Footprint.Text(r) + ")"
	})
	p.legend = append(p.legend, boxKey("requested", look{colour: wash}))
	ceilingName, ceiling := s.ceiling()
	if ceiling < 1.25*top {
		top, p.legend = max(top, ceiling), append(p.legend, lineKey(ceilingName, reference))
	}
	x, y := linear(eventsName, study.Plain, 0, requested[len(requested)-1].x), fromZero("Memory", study.Bytes, []float64{top})
	var panels []*panel
	for _, curves := range inPanels(pools) {
		pn := &panel{x: x.unnamed(), y: y}
		pn.add(func(pen pen) {
			pen.area(wash, thinned(requested, x.max/lineResolution, highest))
			if ceiling <= top {
				pen.line(reference, 0.7, xy{0, ceiling}, xy{x.max, ceiling})
			}
		})
		s.addCurves(pn, curves, highest)
		panels = append(panels, pn)
	}
	panels[len(panels)-1].x = x
	p.setPanels(1, 190/vg.Length(math.Sqrt(float64(len(panels)))), panels...)
	return []Figure{{
		Name: "memory", Title: "Memory held against memory requested", page: p,
		Caption: "Each line is the memory that a policy holds from the driver; the grey area is what the program has asked for. " +
			"Both keep the highest point of each short stretch. Lines that coincide are striped; in brackets is each one's peak.",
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
		for _, curves := range inPanels(external) {
			add("Free memory outside the largest hole", "External", curves)
		}
	}
	if len(internal) > 0 {
		add("Memory in blocks that was not asked for", "Internal", internal)
	}
	panels[len(panels)-1].x = x
	ofRun := study.GroupBy(all, func(c curve) *study.Row { return c.run })
	named := study.Map(ofRun, func(curves []curve) curve { return curves[0] })
	p := s.curvePage(named, (*study.Row).Marked)
	p.setPanels(1, 85, panels...)
	return []Figure{{
		Name: "fragmentation", Title: "Fragmentation over time", page: p,
		Caption: "External fragmentation is 1 − largest free extent ÷ free bytes in the pool, so it can be high while few bytes are free. " +
			"Internal fragmentation is 1 − requested bytes ÷ bytes of the blocks held for them. Lines are means over short stretches.",
	}}
}
