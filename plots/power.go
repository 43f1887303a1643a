package plots

import (
	"slices"

	"gonum.org/v1/plot/vg"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

const powerSteps = 120

// rate is a column of the power figure: a line for each run, on one scale.
type rate struct {
	y     axis
	lines map[*study.Row][]xy
}

func (s *subject) rate(name string, unit study.Unit, value func(*result.Sample) *float64) []rate {
	r, top := rate{lines: map[*study.Row][]xy{}}, 0.0
	for _, c := range s.curves(
		func(s *result.Sample) float64 { return float64(s.TimeNs) },
		func(s *result.Sample) float64 { return study.Value(value(s)) },
	) {
		r.lines[c.run] = steps(c.points, powerSteps)
		top = max(top, highest(r.lines[c.run]).y)
	}
	if top == 0 {
		return nil
	}
	r.y = linearIn(3, name, unit, 0, 1.05*top)
	return []rate{r}
}

// power gives each run its own row, since bursts at different times make overlaid lines a tangle.
func (s *subject) power() []Figure {
	rates := slices.Concat(
		s.rate("GOPS", study.Plain, func(s *result.Sample) *float64 { return s.ThroughputGOPS }),
		s.rate("Power", study.Watts, func(s *result.Sample) *float64 { return s.PowerWatts }),
	)
	if len(rates) == 0 {
		return nil
	}
	all := study.Filter(s.shown, func(r *study.Row) bool { return len(rates[0].lines[r]) > 0 })
	runs := study.Elapsed.Sorted(all)
	p := page{marks: study.MarksOfRuns(runs), note: "Lines are means over short stretches."}
	usual := usualMax(runs, study.Elapsed.Of)
	var panels []*panel
	for i, r := range runs {
		x := linear("Modelled time", study.Nanoseconds, 0, max(usual, study.Elapsed.Of(r)))
		// A run far slower than the rest has its own scale, so that too must be named.
		if i < len(runs)-1 && max(study.Elapsed.Of(r), study.Elapsed.Of(runs[i+1])) <= usual {
			x = x.unnamed()
		}
		for _, rate := range rates {
			l, line := look{colour: s.lookOf(r).colour}, rate.lines[r]
			panels = append(panels, &panel{x: x, y: rate.y, layers: []layer{func(pen pen) {
				pen.area(blend(l.colour, paper, 0.7), line)
				pen.line(l, 0.7, line...)
			}}})
		}
		panels[i*len(rates)].title = panelTitle(p.marks, r, study.Elapsed.Of(r) > usual)
	}
	p.setPanels(len(rates), vg.Length(max(120/len(runs), 44)), panels...)
	return []Figure{{
		Name: "power", Title: "Modelled throughput and power over time", page: p,
		Caption: "From the hardware profile's roofline and power model; fastest run first. " +
			"Where the device waits for the allocator, throughput falls to nothing and power to idle.",
	}}
}

// steps draws rates, each of which holds from the point before up to its own, as at most count
// steps. Joined rates are weighted by their time, so the area under the line is kept.
func steps(rates []xy, count float64) []xy {
	var line []xy
	var start, previous, area float64
	for i, p := range rates {
		area, previous = area+p.y*(p.x-previous), p.x
		if span := p.x - start; span > 0 && (span >= rates[len(rates)-1].x/count || i == len(rates)-1) {
			line = append(line, xy{start, area / span}, xy{p.x, area / span})
			start, area = p.x, 0
		}
	}
	if line == nil {
		return rates
	}
	return line
}
