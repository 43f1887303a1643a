package plots

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg"

	"github.com/allocsim/allocsim/internal/study"
)

// maxNamedSeries is as many as have a colour of their own. Any more are grey.
const maxNamedSeries = 24

// sweepMeasures returns what is worth following along a sweep.
func sweepMeasures(sweep study.Sweep) []study.Measure {
	runs := sweep.Runs()
	measures := []study.Measure{study.Memory(runs), study.Elapsed, study.Stall, study.Energy, study.Moved}
	switch {
	case study.AnySpilled(runs):
		measures = []study.Measure{study.SpilledOut, study.Elapsed, study.Throughput, study.Energy}
	case sweep.IsOption: // its series may be different traces, which only a ratio can compare
		measures = []study.Measure{inFull(study.Overhead, runs), study.Stall, study.Moved}
	}
	others := study.Filter(measures[1:], func(m study.Measure) bool { return len(m.Values(runs)) > 0 })
	return append(measures[:1], others[:min(len(others), 3)]...)
}

// sweepChart is the lines of one sweep.
type sweepChart struct {
	study.Sweep
	named, others []study.Series
	looks         []look
	x             axis
	// places has the position of each level. Only numeric levels are ordered, and joined by lines.
	places  []float64
	ordered bool
	// hasMarkers says that some panel draws markers in place of bars.
	hasMarkers bool
}

func sweepLines(sweep study.Sweep, colours palette) Figure {
	measures := sweepMeasures(sweep)
	c := &sweepChart{Sweep: sweep, named: sweep.Series}
	p := page{subtitle: sweep.Subject}
	if len(sweep.Series) > maxNamedSeries {
		sorted := bestFirst(sweep.Series, measures[0])
		c.named, c.others = sorted[:maxNamedSeries], sorted[maxNamedSeries:]
		p.say("The best %d of %d series are named, and the others are grey.", len(c.named), len(sorted))
	}
	c.looks = colours.looksOf(c.named)
	columns := []int{1: 1, 2: 2, 3: 3, 4: 2}[len(measures)]
	if !c.placeLevels(columns) {
		columns = 1
		c.placeLevels(columns)
	}
	panels := study.Map(measures, c.panel)
	for i := range len(panels) - columns {
		panels[i].x = panels[i].x.unnamed()
	}
	for i, series := range c.named {
		p.legend = append(p.legend, c.key(cmp.Or(series.Label, series.Runs[0].Case.Family)+c.marks(series.Runs, false), c.looks[i]))
	}
	p.marks = study.MarksOfRuns(sweep.Runs())
	if resumed := len(study.Filter(sweep.Runs(), func(r *study.Row) bool { return r.Resumed })); resumed > 0 {
		p.say("Not drawn: %s of the resumed baseline.", study.Count(resumed, "run"))
	}
	if seeds := c.mostRunsAtAPoint(); seeds > 1 {
		p.say("Each point is the mean of up to %d seeds, and fails if any does.", seeds)
	}
	if slices.ContainsFunc(sweep.Runs(), (*study.Row).Failed) {
		p.legend = append(p.legend, markerKey("run failed", failure))
		c.addFailures(panels[0])
	}
	p.setPanels(columns, vg.Length(80+20*min(columns, 2)), panels...)
	return Figure{
		Name: fileName("sweep", sweep.Subject, sweep.Axis), Title: "Effect of " + sweep.Axis, page: p,
		Caption: "The runs of a series differ only along the axis.",
	}
}

// key shows a series as the panels draw it.
func (c *sweepChart) key(label string, l look) key {
	if !c.hasMarkers {
		return boxKey(label, l)
	}
	if c.ordered {
		return markedLineKey(label, l)
	}
	return markerKey(label, l)
}

func (c *sweepChart) mostRunsAtAPoint() (most int) {
	for _, series := range c.Series {
		for _, runs := range study.GroupBy(series.Runs, c.Of) {
			most = max(most, len(runs))
		}
	}
	return most
}

func bestFirst(series []study.Series, by study.Measure) []study.Series {
	score := func(s study.Series) (failed int, mean float64) {
		values := by.Values(s.Runs)
		mean, _ = study.Spread(values)
		return len(s.Runs) - len(values), mean
	}
	return slices.SortedStableFunc(slices.Values(series), func(a, b study.Series) int {
		failedA, meanA := score(a)
		failedB, meanB := score(b)
		return cmp.Or(failedA-failedB, cmp.Compare(meanA, meanB))
	})
}

// placeLevels sets the horizontal axis, and reports whether it suits so many columns of panels.
// A few levels are spaced evenly, each with its name; many numbers get a scale.
func (c *sweepChart) placeLevels(columns int) bool {
	room := pageWidth/vg.Length(columns) - 50
	c.ordered = !slices.ContainsFunc(c.Levels, func(l study.Level) bool { return !l.Numeric })
	c.places = make([]float64, len(c.Levels))
	if c.ordered && len(c.Levels) > 6 {
		for i, level := range c.Levels {
			c.places[i] = level.Number
		}
		if c.x = around(c.Axis, c.Unit, c.places); c.places[len(c.places)-1] > 30*c.places[0] && c.places[0] > 0 {
			c.x = logarithmic(c.Axis, c.Unit, c.places).padded()
		}
		return columns < 3
	}
	labels := make([]string, len(c.Levels))
	for i, level := range c.Levels {
		c.places[i], labels[i] = float64(i), level.Text+c.marks(c.At(level, c.Runs()), true)
	}
	c.x = categories(c.Axis, labels, len(labels))
	return !c.x.fitted(room).upright
}

// marks returns the caveats of a series or a level. One that depends on the level alone goes with
// the level; any other goes with the series.
func (c *sweepChart) marks(runs []*study.Row, ofLevel bool) string {
	all, marks := c.Runs(), " "
	for _, caveat := range study.CaveatsOf(runs) {
		everyRun := func(runs []*study.Row) bool { return len(study.Filter(runs, caveat.Applies)) == len(runs) }
		byLevel := !everyRun(all) && !slices.ContainsFunc(study.GroupBy(all, c.Of), func(at []*study.Row) bool {
			return slices.ContainsFunc(at, caveat.Applies) && !everyRun(at)
		})
		if byLevel == ofLevel && !everyRun(all) {
			marks += caveat.Mark
		}
	}
	return strings.TrimRight(marks, " ")
}

// place moves the series a little apart, if no line joins their points.
func (c *sweepChart) place(level, series int) float64 {
	if c.ordered || series < 0 || series >= len(c.named) {
		return c.places[level]
	}
	return c.places[level] + (float64(series)-float64(len(c.named)-1)/2)*c.pitch()
}

func (c *sweepChart) pitch() float64 { return min(0.8/float64(len(c.named)), 0.4) }

// points has a point, which is NaN if a run failed, for each level that the series has runs at.
func (c *sweepChart) points(series study.Series, index int, m study.Measure) (points []xy) {
	for i, level := range c.Levels {
		if runs := c.At(level, series.Runs); len(runs) > 0 {
			mean, _ := study.Spread(m.Values(runs))
			if len(m.Values(runs)) < len(runs) {
				mean = math.NaN()
			}
			points = append(points, xy{c.place(i, index), mean})
		}
	}
	return points
}

func (c *sweepChart) panel(m study.Measure) *panel {
	var lines [][]xy
	var values []float64
	for i, series := range slices.Concat(c.others, c.named) {
		lines = append(lines, c.points(series, i-len(c.others), m))
		for _, p := range lines[i] {
			values = append(values, p.y)
		}
	}
	y := fitting(axisName(m), m.Unit, values)
	bars := !c.ordered && !y.log && len(c.others) == 0
	c.hasMarkers = c.hasMarkers || !bars
	if c.ordered && m.Name == study.Memory(c.Runs()).Name && !y.log {
		y = around(axisName(m), m.Unit, values)
	} else if !bars {
		y = y.padded()
	}
	pn := &panel{title: y.name, x: c.x, y: y.unnamed()}
	pn.add(func(pen pen) {
		for _, points := range lines[:len(c.others)] {
			if c.ordered {
				pen.line(backdrop, 0.5, points...)
			}
			for _, p := range study.Filter(points, known) {
				backdrop.mark(pen.Canvas, pen.at(p.x, p.y), 1.1)
			}
		}
		named := lines[len(c.others):]
		for i, place := range pen.overlaps(named) {
			if bars {
				c.drawBars(pen, named[i], c.looks[i])
			} else if c.ordered {
				pen.line(place.apply(c.looks[i]), 1.1, named[i]...)
			}
		}
		if !bars {
			pen.markApart(named, c.looks, min(2.4, max(pen.Size().X/vg.Length(5*len(c.Levels)), 1)))
		}
	})
	return pn
}

func known(p xy) bool { return !math.IsNaN(p.y) }

// drawBars gives even a zero some height, to tell it from a run that failed or is missing.
func (c *sweepChart) drawBars(pen pen, points []xy, l look) {
	for _, p := range study.Filter(points, known) {
		foot, top := pen.at(p.x-0.44*c.pitch(), 0), pen.at(p.x+0.44*c.pitch(), p.y)
		if p.y >= 0 {
			top.Y = max(top.Y, foot.Y+0.8)
		}
		fillBox(pen.Canvas, l.colour, foot, top)
	}
}

// addFailures marks failed runs in a band above the data, with a row for each named series that has
// any, and one for all the others.
func (c *sweepChart) addFailures(pn *panel) {
	all, looks := append(slices.Clip(c.named), study.Series{Runs: study.RunsOf(c.others)}), append(slices.Clip(c.looks), backdrop)
	rows := len(study.Filter(all, func(s study.Series) bool { return slices.ContainsFunc(s.Runs, (*study.Row).Failed) }))
	pitch := min(0.04, 0.45/float64(rows))
	if stretch := 1 / (1 - pitch*float64(rows)); pn.y.log {
		pn.y.max = pn.y.min * math.Pow(pn.y.max/pn.y.min, stretch)
	} else {
		pn.y.max = pn.y.min + (pn.y.max-pn.y.min)*stretch
	}
	pn.add(func(pen pen) {
		y := pen.Max.Y - 3
		for i, series := range all {
			failures := study.Filter(series.Runs, (*study.Row).Failed)
			for j, level := range c.Levels {
				if len(c.At(level, failures)) > 0 {
					look{colour: looks[i].colour, shape: cross}.mark(pen.Canvas, vg.Point{X: pen.at(c.place(j, i), pn.y.max).X, Y: y}, 1.8)
				}
			}
			if len(failures) > 0 {
				y -= vg.Length(pitch) * pen.Size().Y
			}
		}
	})
}
