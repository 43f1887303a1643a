package plots

import (
	"fmt"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/study"
)

const maxSeedRows = 24

func seedSpread(s *study.Study, colours palette) []Figure {
	all, by := s.Seeds(), study.AcrossCases(s.Runs)
	series := study.Filter(all, func(s study.Series) bool { return len(by.Values(s.Runs)) > 0 })
	if len(series) == 0 {
		return nil
	}
	p := page{subtitle: "Runs that differ only in the seed of their trace", legend: []key{
		markerKey("one seed", backdrop), markerKey("mean", look{colour: mutedInk, shape: diamond}), lineKey("± one standard deviation", look{colour: mutedInk}),
	}}
	if len(series) > maxSeedRows {
		ofPolicy := study.GroupBy(bestFirst(series, by), func(s study.Series) string { return s.Runs[0].Name() })
		series = study.Interleave(ofPolicy)[:maxSeedRows]
	}
	if len(series) < len(all) {
		p.note = fmt.Sprintf("Shown: the best %d of %d groups, taking the policies in turn.", len(series), len(all))
	}
	var labels []string
	var values []float64
	for _, one := range series {
		labels, values = append(labels, one.Marked()), append(values, by.Values(one.Runs)...)
		if failed := len(study.Filter(one.Runs, (*study.Row).Failed)); failed > 0 {
			labels[len(labels)-1] += fmt.Sprintf(" (%d failed)", failed)
		}
		p.marked = append(p.marked, one.Runs...)
	}
	pn := &panel{x: fitting(axisName(by), by.Unit, values).padded(), y: rows(labels)}
	pn.add(func(pen pen) {
		for i, one := range series {
			y, l := -float64(i), look{colour: colours.lookOf(one.Runs[0]).colour, shape: diamond}
			for _, v := range evenly(slices.Sorted(slices.Values(by.Values(one.Runs))), 50) {
				backdrop.mark(pen.Canvas, pen.at(v, y-0.28), 1.5)
			}
			mean, deviation := study.Spread(by.Values(one.Runs))
			if !math.IsNaN(deviation) {
				pen.line(l, 1.6, xy{mean - deviation, y}, xy{mean + deviation, y})
			}
			pen.marker(l, mean, y)
		}
	})
	p.setPanels(1, rowsHeight(len(series)), pn)
	return []Figure{{
		Name: "seeds", Title: "Mean and spread across seeds", page: p,
		Caption: "Over completed runs. A difference between policies that is smaller than their spread may be chance.",
	}}
}
