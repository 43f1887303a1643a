package plots

import (
	"fmt"
	"image/color"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/allocsim/allocsim/internal/study"
)

const maxHeatColumns = 42

// overview sets every policy against every case. Seeds are averaged, since they have a figure of their own.
func overview(s *study.Study) []Figure {
	policies := study.Map(s.Summary().Standings, func(p study.Standing) study.Series { return p.Series })
	cases := study.Map(study.GroupBy(s.Runs, func(r *study.Row) string { return r.Case.Family }), func(runs []*study.Row) study.Series {
		return study.Series{Label: runs[0].Case.Family, Runs: runs}
	})
	if len(cases) < 2 || len(policies) < 2 {
		return nil
	}
	return heatMaps("overview", "Each policy in each case, best first", policies, cases)
}

// optionGrids crosses the two options with most values, for each policy whose runs fill such a grid.
func optionGrids(sweeps []study.Sweep) (figures []Figure) {
	options := study.Filter(sweeps, func(s study.Sweep) bool { return s.IsOption })
	for _, ofPolicy := range study.GroupBy(options, func(s study.Sweep) string { return s.Subject }) {
		if len(ofPolicy) < 2 {
			continue
		}
		down, across := ofPolicy[0], ofPolicy[1]
		runs := down.Runs()
		filled := study.Distinct(runs, func(r *study.Row) [2]study.Level { return [2]study.Level{down.Of(r), across.Of(r)} })
		if 5*filled < 4*len(down.Levels)*len(across.Levels) {
			continue
		}
		levels := func(s study.Sweep) []study.Series {
			return study.Map(s.Levels, func(level study.Level) study.Series { return study.Series{Label: level.Text, Runs: s.At(level, runs)} })
		}
		subtitle := fmt.Sprintf("%s: %s (rows) against %s (columns)", down.Subject, down.Axis, across.Axis)
		figures = append(figures, heatMaps(fileName("grid", down.Subject), subtitle, levels(down), levels(across))...)
	}
	return figures
}

// heatMap has a cell for the runs that each row shares with each column.
type heatMap struct {
	rows, columns []string
	cells         [][]heatCell
	scale         heatScale
}

// heatCell has no value if any of its runs failed, since a mean of the rest would gain by the failure.
type heatCell struct {
	value  float64
	text   string
	failed bool
}

// heatMaps shows every cell, in as many figures as that takes, all on one scale.
func heatMaps(name, subtitle string, allRows, allColumns []study.Series) (figures []Figure) {
	runs := study.RunsOf(allRows)
	by := inFull(study.AcrossCases(runs), runs)
	scale := newHeatScale(by, runs)
	for _, rows := range inParts(allRows, maxRows) {
		for _, columns := range inParts(allColumns, maxHeatColumns) {
			p := page{subtitle: subtitle, marks: study.MarksOf(rows), legend: scale.keys()}
			h := heatMap{rows: study.Map(rows, p.marks.Series), scale: scale}
			h.columns = columnLabels(&p, columns)
			h.fill(&p, by, rows, columns)
			p.body = h.layOut
			figures = append(figures, Figure{
				Name: name, Title: axisName(by), page: p,
				Caption: "Paler is better. A cell in which any run failed has no figure.",
			})
		}
	}
	return numbered(figures)
}

// columnLabels marks the columns that hold estimates, if only some do: an estimate is more often due
// to the trace than to the policy.
func columnLabels(p *page, columns []study.Series) []string {
	estimated := func(s study.Series) bool {
		return slices.ContainsFunc(s.Runs, func(r *study.Row) bool { return r.Estimate })
	}
	some := len(study.Filter(columns, estimated))%len(columns) > 0
	if some {
		p.say("~ marks a column with estimates.")
	}
	return study.Map(columns, func(s study.Series) string {
		if some && estimated(s) {
			return s.Label + " ~"
		}
		return s.Label
	})
}

func (h *heatMap) fill(p *page, by study.Measure, rows, columns []study.Series) {
	columnOf := map[*study.Row]int{}
	for i, column := range columns {
		for _, r := range column.Runs {
			columnOf[r] = i + 1 // 0 gathers the runs of other figures
		}
	}
	most, failed, resumed := 0, false, false
	for _, row := range rows {
		runs := make([][]*study.Row, len(columns)+1)
		for _, r := range row.Runs {
			runs[columnOf[r]] = append(runs[columnOf[r]], r)
			resumed = resumed || r.Resumed && columnOf[r] > 0
		}
		h.cells = append(h.cells, study.Map(runs[1:], func(runs []*study.Row) heatCell {
			cell := newHeatCell(by, runs)
			most, failed = max(most, len(runs)), failed || cell.failed
			return cell
		}))
	}
	if failed {
		p.legend = append(p.legend, boxKey("failed", look{colour: paleInk}))
	}
	if most > 1 && by.Unit == study.Ratio {
		p.say("A cell is the geometric mean of up to %d runs.", most)
	} else if most > 1 {
		p.say("A cell is the mean of up to %d runs.", most)
	}
	if resumed {
		p.say("In brackets, on grey: a resumed baseline.")
	}
}

func newHeatCell(by study.Measure, runs []*study.Row) heatCell {
	mean := func(runs []*study.Row) float64 {
		if by.Unit == study.Ratio && len(runs) > 1 {
			return study.Geomean(study.Map(runs, func(r *study.Row) float64 { return 1 + by.Of(r) })) - 1
		}
		mean, _ := study.Spread(study.Map(runs, by.Of))
		return mean
	}
	switch failed := study.Filter(runs, (*study.Row).Failed); {
	case len(runs) == 0:
		return heatCell{value: math.NaN(), text: "not run"}
	case len(failed) > 0:
		text := "OOM"
		if slices.ContainsFunc(failed, func(r *study.Row) bool { return !r.OOM }) {
			text = "failed"
		}
		if len(failed) < len(runs) {
			text += fmt.Sprintf(" %d/%d", len(failed), len(runs))
		}
		return heatCell{math.NaN(), text, true}
	case slices.ContainsFunc(runs, func(r *study.Row) bool { return r.Resumed }):
		return heatCell{value: math.NaN(), text: "(" + by.Unit.Format(mean(runs)) + ")"}
	}
	return heatCell{value: mean(runs), text: by.Unit.Format(mean(runs))}
}

// heatScale is logarithmic above its knee, so that one outlier does not make all other cells look alike.
type heatScale struct {
	unit            study.Unit
	low, high, knee float64
}

func newHeatScale(by study.Measure, runs []*study.Row) heatScale {
	low, high := extent(by.Values(runs))
	if by.Unit == study.Ratio {
		return heatScale{by.Unit, 0, max(high, 0.1), 0.02}
	}
	return heatScale{by.Unit, low, high, (high-low)/30 + math.SmallestNonzeroFloat64}
}

func (s heatScale) colours(v float64) (fill, text color.NRGBA) {
	share := math.Log1p(max(v-s.low, 0)/s.knee) / math.Log1p(max((s.high-s.low)/s.knee, 1))
	if fill, text = blend(rgb(0xfffaec), unusedInk, share/0.4), ink; share > 0.4 {
		fill = blend(unusedInk, rgb(0x8c2d04), (share-0.4)/0.6)
	}
	if share > 0.7 {
		text = paper
	}
	return fill, text
}

func (s heatScale) keys() []key {
	values := slices.Compact([]float64{s.low, s.low + (s.high-s.low)/5, s.high})
	if s.unit == study.Ratio {
		values = study.Filter([]float64{0, 0.03, 0.1, 0.3, 1, 10}, func(v float64) bool { return v <= s.high })
	}
	return study.Map(values, func(v float64) key {
		fill, _ := s.colours(v)
		return boxKey(terse(s.unit.Format(v)), look{colour: fill})
	})
}

var cellText = aligned(textStyle(7, ink), draw.XCenter)

// layOut continues the columns in bands below one another, so that each cell has room for its figure.
// Where that would not fit a page, a narrow figure has colours alone.
func (h heatMap) layOut(width vg.Length) block {
	labels := study.Map(h.rows, func(label string) string { return strings.Join(wrap(smallText, label, 0.42*width), "\n") })
	left := widest(smallText, labels) + 5
	need := widest(cellText, study.Map(slices.Concat(h.cells...), func(c heatCell) string { return c.text })) + 1.5
	columns := make([]int, len(h.columns))
	for i := range columns {
		columns[i] = i
	}
	bandsOf := func(need vg.Length, withText bool) block {
		parts := inParts(columns, max(int((width-left)/need), 1))
		pitch := min((width-left)/vg.Length(len(parts[0])), 110)
		return stack(study.Map(parts, func(columns []int) block { return h.band(labels, columns, left, pitch, withText) })...)
	}
	if written := bandsOf(need, true); written.height < 0.8*pageHeight || !isNarrow(width) {
		return written
	}
	return bandsOf(8, false)
}

func (h heatMap) band(labels []string, columns []int, left, pitch vg.Length, withText bool) block {
	centre := func(c draw.Canvas, i int) vg.Length { return c.Min.X + left + pitch*(vg.Length(i)+0.5) }
	blocks := []block{columnHeads(study.Map(columns, func(column int) string { return h.columns[column] }), pitch, centre)}
	for row, label := range labels {
		height := 4 + 9*vg.Length(1+strings.Count(label, "\n"))
		blocks = append(blocks, block{height, func(c draw.Canvas) {
			y, half := c.Max.Y-height/2, vg.Point{X: pitch/2 - 0.4, Y: height/2 - 0.4}
			c.FillText(aligned(smallText, draw.XRight), vg.Point{X: c.Min.X + left - 4, Y: y}, label)
			for i, column := range columns {
				cell, at := h.cells[row][column], vg.Point{X: centre(c, i), Y: y}
				fill, style := gridInk, cellText
				if cell.failed {
					fill = paleInk
				} else if !math.IsNaN(cell.value) {
					fill, style.Color = h.scale.colours(cell.value)
				}
				if fillBox(c, fill, at.Sub(half), at.Add(half)); withText {
					c.FillText(style, at, cell.text)
				} else if cell.failed {
					c.FillText(style, at, "×")
				}
			}
		}})
	}
	return stack(append(blocks, gap(4))...)
}

// columnHeads turns the labels upright if the columns are narrow.
func columnHeads(labels []string, pitch vg.Length, centre func(draw.Canvas, int) vg.Length) block {
	style, room := aligned(smallText, draw.XCenter), pitch-3
	upright := room < 45 && widest(style, labels) > room
	if upright {
		style, room = smallText, 70
		if style.Rotation = math.Pi / 2; pitch < 18 {
			room = 220 // there is no space for a second line
		} else {
			room = max(room, widest(style, labels)*0.7)
		}
	}
	heads := study.Map(labels, func(label string) []string { return wrap(style, label, room) })
	height := 9 * vg.Length(slices.Max(study.Map(heads, func(lines []string) int { return len(lines) })))
	if upright {
		height = widest(style, slices.Concat(heads...))
	}
	return block{height + 3, func(c draw.Canvas) {
		for i, lines := range heads {
			for j, line := range lines {
				at := vg.Point{X: centre(c, i), Y: c.Max.Y - height + 9*vg.Length(len(lines)-j) - 5}
				if upright {
					at = vg.Point{X: at.X + 8*(vg.Length(j)-vg.Length(len(lines)-1)/2), Y: c.Max.Y - height}
				}
				c.FillText(style, at, line)
			}
		}
	}}
}
