package plots

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/allocsim/allocsim/internal/study"
)

const (
	maxHeatRows    = 24
	maxHeatColumns = 8
	maxOptionGrids = 3
)

// heatMap shows the mean of a measure over the runs of each cell. Every cell has its figure written
// in it, so there is no colour scale to look up.
type heatMap struct {
	by            study.Measure
	rows, columns []string
	runs          func(row, column int) []*study.Row
}

func (h heatMap) title() string {
	if h.by.Unit == study.Ratio {
		return "Peak footprint " + h.by.Name
	}
	return axisName(h.by)
}

// overview sets every policy against every case.
func overview(s *study.Study) []Figure {
	all := s.Summary().Standings
	if len(s.Cases) < 2 || len(all) < 2 {
		return nil
	}
	// Seeds are averaged, since they have a figure of their own.
	everyCase := study.GroupBy(s.Runs, func(r *study.Row) string { return r.Case.Family })
	standings, cases := all[:min(len(all), maxHeatRows)], evenly(everyCase, maxHeatColumns)
	if len(cases) < 2 {
		return nil
	}
	h := heatMap{by: study.AcrossCases(s.Runs)}
	h.runs = func(row, column int) []*study.Row {
		return study.Filter(standings[row].Runs, func(r *study.Row) bool { return r.Case.Family == cases[column][0].Case.Family })
	}
	p := page{subtitle: "Each policy in each case, best first"}
	for _, standing := range standings {
		h.rows, p.marked = append(h.rows, standing.Marked()), append(p.marked, standing.Runs...)
	}
	h.columns = study.Map(cases, func(runs []*study.Row) string { return runs[0].Case.Family })
	if len(standings) < len(all) || len(cases) < len(everyCase) {
		p.note = fmt.Sprintf("Shown: %d of %d policies and %d of %d cases.", len(standings), len(all), len(cases), len(everyCase))
	}
	h.setBody(&p)
	return []Figure{{Name: "overview", Title: h.title(), page: p, Caption: heatCaption}}
}

const heatCaption = "Paler is better. A cell that holds several runs gives the mean of those that completed, and marks any failure with ×."

// optionGrids crosses the two options with most values, for each policy whose runs fill such a grid.
func optionGrids(sweeps []study.Sweep) (figures []Figure) {
	options := study.Filter(sweeps, func(s study.Sweep) bool { return s.IsOption })
	for _, ofPolicy := range study.GroupBy(options, func(s study.Sweep) string { return s.Subject }) {
		if len(ofPolicy) < 2 || len(figures) == maxOptionGrids {
			continue
		}
		down, across := ofPolicy[0], ofPolicy[1]
		runs := down.Runs()
		filled := study.Distinct(runs, func(r *study.Row) [2]study.Level { return [2]study.Level{down.Of(r), across.Of(r)} })
		if 5*filled < 4*len(down.Levels)*len(across.Levels) {
			continue
		}
		rowLevels, columnLevels := evenly(down.Levels, maxHeatRows), evenly(across.Levels, maxHeatColumns)
		h := heatMap{by: study.AcrossCases(runs)}
		h.runs = func(row, column int) []*study.Row {
			return across.At(columnLevels[column], down.At(rowLevels[row], runs))
		}
		text := func(level study.Level) string { return level.Text }
		h.rows, h.columns = study.Map(rowLevels, text), study.Map(columnLevels, text)
		p := page{subtitle: fmt.Sprintf("%s: %s (rows) against %s (columns)", down.Subject, down.Axis, across.Axis)}
		if len(rowLevels) < len(down.Levels) || len(columnLevels) < len(across.Levels) {
			p.note = fmt.Sprintf("Shown: %d of %d rows and %d of %d columns.", len(rowLevels), len(down.Levels), len(columnLevels), len(across.Levels))
		}
		h.setBody(&p)
		figures = append(figures, Figure{Name: fileName("grid", down.Subject), Title: h.title(), page: p, Caption: heatCaption})
	}
	return figures
}

func (h heatMap) setBody(p *page) {
	var left vg.Length
	for i, label := range h.rows {
		h.rows[i] = fitTwoLines(smallText, label, 0.36*pageWidth)
		left = max(left, smallText.Width(h.rows[i])+6)
	}
	width := min((pageWidth-2*margin-left)/vg.Length(len(h.columns)), 130)
	heads, headLines := make([][]string, len(h.columns)), 0
	for i, label := range h.columns {
		heads[i] = wrap(label, width-3)
		headLines = max(headLines, len(heads[i]))
	}
	for i := range len(h.rows) * len(h.columns) {
		if _, text := h.cell(i/len(h.columns), i%len(h.columns)); strings.HasSuffix(text, "×") {
			p.note = strings.TrimSpace("× some runs failed, and the mean is of the rest. " + p.note)
			break
		}
	}
	const headLine = 9.5
	head := headLine*vg.Length(headLines) + 3
	p.bodyHeight = head + rowHeight*vg.Length(len(h.rows))
	p.body = func(c draw.Canvas) {
		corner := vg.Point{X: c.Min.X + left, Y: c.Max.Y - head}
		for column, lines := range heads {
			for i, line := range lines {
				at := corner.Add(vg.Point{X: width * (vg.Length(column) + 0.5), Y: headLine*vg.Length(len(lines)-i) - 3})
				c.FillText(aligned(smallText, draw.XCenter), at, line)
			}
		}
		for row, label := range h.rows {
			c.FillText(aligned(smallText, draw.XRight), corner.Sub(vg.Point{X: 5, Y: rowHeight * (vg.Length(row) + 0.5)}), label)
		}
		h.drawCells(c, corner, width)
	}
}

func (h heatMap) drawCells(c draw.Canvas, corner vg.Point, width vg.Length) {
	means, texts := make([]float64, len(h.rows)*len(h.columns)), make([]string, len(h.rows)*len(h.columns))
	for i := range means {
		means[i], texts[i] = h.cell(i/len(h.columns), i%len(h.columns))
	}
	// A logarithmic scale keeps one outlier from making all the other cells look alike.
	low, high := extent(means)
	knee := (high-low)/30 + math.SmallestNonzeroFloat64
	if h.by.Unit == study.Ratio {
		low, high, knee = 0, max(high, 0.1), 0.05
	}
	for i, mean := range means {
		fill, style := gridInk, aligned(textStyle(8, ink), draw.XCenter)
		if !math.IsNaN(mean) {
			share := math.Log1p(max(mean-low, 0)/knee) / math.Log1p(max((high-low)/knee, 1))
			if fill = blend(rgb(0xfff6e0), unusedInk, 2*share); share > 0.5 {
				fill = blend(unusedInk, rgb(0x9c3a06), (2*share-1)*(2*share-1))
			}
			if share > 0.9 {
				style.Color = paper
			}
		}
		centre := corner.Add(vg.Point{X: width * (vg.Length(i%len(h.columns)) + 0.5), Y: -rowHeight * (vg.Length(i/len(h.columns)) + 0.5)})
		half := vg.Point{X: width/2 - 0.5, Y: rowHeight/2 - 0.5}
		fillBox(c, fill, centre.Sub(half), centre.Add(half))
		c.FillText(style, centre, texts[i])
	}
}

func (h heatMap) cell(row, column int) (mean float64, text string) {
	runs := h.runs(row, column)
	failed := study.Filter(runs, (*study.Row).Failed)
	mean, _ = study.Spread(h.by.Values(runs))
	switch {
	case len(runs) == 0:
		return mean, "not run"
	case len(failed) == 0:
		return mean, h.by.Unit.Format(mean)
	case len(failed) < len(runs):
		return mean, h.by.Unit.Format(mean) + " ×"
	case slices.ContainsFunc(failed, func(r *study.Row) bool { return !r.OOM }):
		return mean, "failed"
	}
	return mean, "OOM"
}
