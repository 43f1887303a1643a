package plots

import (
	"cmp"
	"math"
	"slices"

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
	run    *study.Row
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
	return slices.MaxFunc(points, func(a, b xy) int { return cmp.Compare(a.y, b.y) })
}

func average(points []xy) (mean xy) {
	for _, p := range points {
		mean.x, mean.y = mean.x+p.x/float64(len(points)), mean.y+p.y/float64(len(points))
	}
	return mean
}

func (s *subject) addCurves(p *panel, curves []curve, reduce func([]xy) xy) {
	lines := study.Map(curves, func(c curve) []xy { return thinned(c.points, p.x.max/lineResolution, reduce) })
	p.add(func(pen pen) {
		for i, place := range pen.overlaps(lines) {
			pen.line(place.apply(s.lookOf(curves[i].run)), 1.2, lines[i]...)
		}
		for _, c := range curves {
			if end := c.points[len(c.points)-1]; !c.run.Completed() {
				pen.marker(look{colour: s.lookOf(c.run).colour, shape: cross}, end.x, min(end.y, p.y.max))
			}
		}
	})
}

func (s *subject) curveKeys(curves []curve, label func(*study.Row) string) []key {
	keys := study.Map(curves, func(c curve) key { return lineKey(label(c.run), s.lookOf(c.run)) })
	if slices.ContainsFunc(curves, func(c curve) bool { return c.run.Failed() }) {
		keys = append(keys, markerKey("run failed", failure))
	}
	return keys
}

func marksOfCurves(curves []curve) study.Marks {
	return study.MarksOfRuns(study.Map(curves, func(c curve) *study.Row { return c.run }))
}
