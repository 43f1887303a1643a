package plots

import (
	"fmt"
	"image/color"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg/draw"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

// kvFigures returns the figures of runs of KV caches.
func kvFigures(rows []result.KVRun, every bool) (figures []Figure, omitted []string) {
	cases := study.KVCases(rows)
	if len(cases) > maxCases && !every {
		omitted = append(omitted, fmt.Sprintf("%d of the %s have figures.", maxCases, study.Count(len(cases), "case")))
		cases = evenly(cases, maxCases)
	}
	for _, c := range cases {
		for _, f := range slices.Concat(kvCapacity(c), kvMemory(c)) {
			f.Name, f.Case, f.page.subtitle = fileName(f.Name, c.Title), c.Title, c.Title+" · "+study.KVStepTime(c.Runs)
			figures = append(figures, f)
		}
	}
	makeNamesUnique(figures)
	return figures, omitted
}

// kvCapacity sets the sizes evenly apart, since they are usually powers of two and one has no limit.
func kvCapacity(c *study.KVCase) []Figure {
	const maxLabels = 10
	if len(c.Pools) < 2 {
		return nil
	}
	series := c.Series[:min(len(c.Series), maxNamedSeries)]
	p := page{note: strings.Join(study.KVMarks(c.Runs), " · ")}
	if len(series) < len(c.Series) {
		p.note = fmt.Sprintf("Shown: the first %d of %d series. %s", len(series), len(c.Series), p.note)
	}
	name := "Size of the pool on each GPU"
	if c.Runs[0].Model == nil {
		name = "Blocks in the pool"
	}
	x := categories(name, study.Map(c.Pools, func(r *study.KVRow) string { return strings.TrimSuffix(r.MarkedPool(), " blocks") }), maxLabels)
	var panels []*panel
	add := func(title string, unit study.Unit, of func(*study.KVRow) float64, also ...float64) *panel {
		lines := study.Map(series, func(runs []*study.KVRow) []xy {
			return study.Map(runs, func(r *study.KVRow) xy {
				return xy{float64(slices.IndexFunc(c.Pools, func(pool *study.KVRow) bool { return pool.Pool == r.Pool })), of(r)}
			})
		})
		y := fromZero(title, unit, append(study.Map(slices.Concat(lines...), func(point xy) float64 { return point.y }), also...)).padded()
		pn := &panel{title: y.name, x: x.unnamed(), y: y.unnamed()}
		pn.add(func(pen pen) {
			for i, place := range pen.overlaps(lines) {
				pen.line(place.apply(nthLook(i)), 1.1, lines[i]...)
				for _, point := range evenly(study.Filter(lines[i], known), 16) {
					nthLook(i).mark(pen.Canvas, pen.at(point.x, point.y).Add(place.shift()), 2.4)
				}
			}
		})
		panels = append(panels, pn)
		return pn
	}
	for i, runs := range series {
		p.legend = append(p.legend, markedLineKey(runs[0].Label, nthLook(i)))
	}
	title := "Throughput against capacity"
	if _, ceiling := extent(study.Map(c.Runs, func(r *study.KVRow) float64 { return study.Value(r.ReuseCeiling) })); ceiling > 0 {
		title, p.legend = "Reuse and throughput against capacity", append(p.legend, lineKey("reuse of an unlimited cache", reference))
		add("Prompt tokens reused", study.Ratio, func(r *study.KVRow) float64 { return study.Value(r.Reuse) }, ceiling).
			add(func(pen pen) { pen.line(reference, 0.8, xy{x.min, ceiling}, xy{x.max, ceiling}) })
	}
	add("Output tokens a second", study.Plain, func(r *study.KVRow) float64 { return study.Value(r.OutputTokensPerSecond) })
	add("Mean time in the queue", study.Nanoseconds, func(r *study.KVRow) float64 { return float64(r.MeanQueueNs) }).x = x
	p.setPanels(1, 78, panels...)
	return []Figure{{
		Name: "kv-capacity", Title: title, page: p,
		Caption: "Reuse is the prompt tokens that were cached at a request's first admission. Throughput levels off where the steps or the arrivals limit it, and not memory.",
	}}
}

// kvMemory has a bar for each run. If there are too many, it keeps every series at fewer sizes.
func kvMemory(c *study.KVCase) []Figure {
	limited := func(r *study.KVRow) bool { return r.TokenShare != nil }
	var runs []*study.KVRow
	for _, pool := range evenly(study.Filter(c.Pools, limited), max(maxWholeCase/len(c.Series), 1)) {
		runs = append(runs, study.Filter(c.Runs, func(r *study.KVRow) bool { return r.Pool == pool.Pool && limited(r) })...)
	}
	if runs = runs[:min(len(runs), maxWholeCase)]; len(runs) == 0 {
		return nil
	}
	colours := []color.NRGBA{liveInk, seriesInks[5], seriesInks[3], unusedInk, seriesInks[2], wash}
	pn := &panel{
		x: linear("Share of the pool", study.Ratio, 0, 1),
		y: rows(study.Map(runs, func(r *study.KVRow) string { return r.MarkedPool() + " · " + r.Label })),
	}
	pn.x.grid = false
	pn.add(func(pen pen) {
		for i, r := range runs {
			y, start := -float64(i), 0.0
			for j, share := range study.KVShares {
				width, style := share.Of(r), aligned(smallText, draw.XCenter)
				fillBox(pen.Canvas, colours[j], pen.at(start, y-0.36), pen.at(start+width, y+0.36))
				if colours[j] == liveInk || colours[j] == seriesInks[2] || colours[j] == seriesInks[3] {
					style.Color = paper
				}
				if width >= 0.07 {
					pen.FillText(style, pen.at(start+width/2, y), fmt.Sprintf("%v%%", math.Round(100*width)))
				}
				start += width
			}
		}
	})
	p := page{note: strings.Join(study.KVMarks(runs), " · ")}
	if all := len(study.Filter(c.Runs, limited)); all > len(runs) {
		p.note = fmt.Sprintf("Shown: %d of %d runs. %s", len(runs), all, p.note)
	}
	for j, share := range study.KVShares {
		p.legend = append(p.legend, boxKey(share.Name, look{colour: colours[j]}))
	}
	p.setPanels(1, rowsHeight(len(runs)), pn)
	return []Figure{{
		Name: "kv-memory", Title: "Where the memory goes", page: p,
		Caption: "Means over the time of all steps. Held but never filled is internal fragmentation, and empty while requests wait is external.",
	}}
}
