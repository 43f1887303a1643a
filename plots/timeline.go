package plots

import (
	"math"
	"slices"

	"gonum.org/v1/plot/vg"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

const (
	maxLinesPerPanel = 8
	// A line has at most this many points.
	lineResolution = 320
	eventsName     = "Time (trace events replayed)"
)

// curve is a run's line.
type curve struct {
	run    *study.Run
	points []xy
}

func eventOf(s *result.Sample) float64 { return float64(s.Event) }

// curves returns a line for each run that has samples with a value.
func (s *subject) curves(x, y func(*result.Sample) float64) []curve {
	var curves []curve
	for _, r := range s.shown {
		c, samples := curve{run: r}, s.timeline[r.RunID]
		for i := range samples {
			if v := y(&samples[i]); !math.IsNaN(v) {
				c.points = append(c.points, xy{x(&samples[i]), v})
			}
		}
		if len(c.points) > 0 {
			curves = append(curves, c)
		}
	}
	return curves
}

func coordinates(curves []curve) (xs, ys []float64) {
	for _, c := range curves {
		for _, p := range c.points {
			xs, ys = append(xs, p.x), append(ys, p.y)
		}
	}
	return xs, ys
}

// thinned reduces the points in each stretch of the given width to one, and keeps both ends.
func thinned(points []xy, width float64, reduce func([]xy) xy) []xy {
	if len(points) < 3 || !(width > 0) {
		return points
	}
	kept, inner := []xy{points[0]}, points[1:len(points)-1]
	for start, end := 0, 0; start < len(inner); start = end {
		for end < len(inner) && math.Floor(inner[end].x/width) == math.Floor(inner[start].x/width) {
			end++
		}
		kept = append(kept, reduce(inner[start:end]))
	}
	return append(kept, points[len(points)-1])
}

func highest(points []xy) xy {
	top := points[0]
	for _, p := range points {
		if p.y > top.y {
			top = p
		}
	}
	return top
}

func average(points []xy) (mean xy) {
	for _, p := range points {
		mean.x, mean.y = mean.x+p.x/float64(len(points)), mean.y+p.y/float64(len(points))
	}
	return mean
}

// addCurves draws the later runs thinner, so that lines which coincide can all be seen.
func (s *subject) addCurves(p *panel, curves []curve, reduce func([]xy) xy) {
	p.add(func(pen pen) {
		for i, c := range curves {
			l := s.lookOf(c.run)
			pen.line(l, 1.5-0.7*vg.Length(i)/vg.Length(max(len(curves)-1, 1)), thinned(c.points, p.x.max/lineResolution, reduce)...)
		}
		for _, c := range curves {
			if end := c.points[len(c.points)-1]; !c.run.Completed() {
				pen.marker(look{colour: s.lookOf(c.run).colour, shape: cross}, end.x, min(end.y, p.y.max))
			}
		}
	})
}

func (s *subject) curvePage(curves []curve, label func(*study.Run) string) (p page) {
	for _, c := range curves {
		p.legend, p.marked = append(p.legend, lineKey(label(c.run), s.lookOf(c.run))), append(p.marked, c.run)
	}
	if slices.ContainsFunc(p.marked, func(r *study.Run) bool { return !r.Completed() }) {
		p.legend = append(p.legend, markerKey("run failed", failure))
	}
	return p
}

// inPanels splits curves into as few equal groups as keep a panel legible.
func inPanels(curves []curve) [][]curve {
	panels := (len(curves) + maxLinesPerPanel - 1) / maxLinesPerPanel
	return slices.Collect(slices.Chunk(curves, (len(curves)+panels-1)/panels))
}

// usualTop returns the greatest footprint that is not so far above most as to flatten them.
func usualTop(runs []*study.Run) float64 {
	return usualMax(runs, func(r *study.Run) float64 { return float64(max(r.PeakPoolBytes, r.PeakRequestedBytes)) })
}

// usualMax judges what is usual by the completed runs, since the others stop short.
func usualMax(runs []*study.Run, of func(*study.Run) float64) (top float64) {
	typical := study.Filter(runs, (*study.Run).Completed)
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

// ceiling returns the least memory that all the shown runs were allowed, if it is the same for all.
func (s *subject) ceiling() (name string, bytes float64) {
	first := s.shown[0]
	axis := study.Capacity
	if limit := first.Settings[study.Limit]; limit.Numeric && limit.Number < first.Settings[axis].Number {
		axis = study.Limit
	}
	if study.Distinct(s.shown, func(r *study.Run) study.Level { return r.Settings[axis] }) > 1 {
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
	p := s.curvePage(pools, func(r *study.Run) string {
		if float64(r.PeakPoolBytes) > top {
			return r.Marked() + " (up to " + study.Footprint.Text(r) + ")"
		}
		return r.Marked()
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
			"The gap is the policy's overhead. Both keep the highest point of each short stretch.",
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
		var smoothed []curve
		for _, c := range curves {
			smoothed = append(smoothed, curve{c.run, thinned(c.points, x.max/100, average)})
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
	for _, curves := range study.GroupBy(all, func(c curve) *study.Run { return c.run }) {
		named = append(named, curves[0])
	}
	p := s.curvePage(named, (*study.Run).Marked)
	p.setPanels(1, 85, panels...)
	return []Figure{{
		Name: "fragmentation", Title: "Fragmentation over time", page: p,
		Caption: "External fragmentation is 1 − largest free extent ÷ free bytes in the pool, so it can be high while few bytes are free. " +
			"Internal fragmentation is 1 − requested bytes ÷ bytes of the blocks held for them. Lines are means over short stretches.",
	}}
}
