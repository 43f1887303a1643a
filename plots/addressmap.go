package plots

import (
	"cmp"
	"image"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/plots/internal/canvas"
	"github.com/allocsim/allocsim/sim/result"
)

func (s *subject) addressMap() []Figure {
	runs := study.Filter(s.shown, func(r *study.Row) bool { return len(s.layout[r.RunID]) > 0 })
	if len(runs) == 0 {
		return nil
	}
	var events int64
	for _, r := range runs {
		cells := s.layout[r.RunID]
		events = max(events, cells[len(cells)-1].EndEvent)
	}
	columns, height := 2, vg.Length(88)
	if len(runs) == 1 {
		columns, height = 1, 190
	} else if len(runs) > 8 {
		columns, height = 3, 52
	}
	marks := study.MarksOfRuns(runs)
	top := usualMax(runs, study.Footprint.Of)
	panels := make([]*panel, len(runs))
	for i, r := range runs {
		panels[i] = mapPanel(r, s.layout[r.RunID], xy{float64(max(events, 1)), max(top, study.Footprint.Of(r))})
		if panels[i].title = panelTitle(marks, r, study.Footprint.Of(r) > top); i < len(runs)-columns {
			panels[i].x = panels[i].x.unnamed()
		}
	}
	p := page{marks: marks, legend: []key{
		boxKey("requested", look{colour: liveInk}),
		boxKey("partly", look{colour: blend(unusedInk, liveInk, 0.5)}),
		boxKey("held but unused", look{colour: unusedInk}),
	}}
	p.setPanels(columns, height, panels...)
	return []Figure{{
		Name: "map", Title: "Address against time", page: p,
		Caption: "Each policy's pool, with its regions laid end to end. Amber between blue is fragmentation: " +
			"memory that is held but unused, and that live blocks keep apart. The strip on the right is the moment of the peak, or of the failure.",
	}}
}

// mapPanel shows the map up to an event and an address. Beside it is the column that decides the
// footprint, widened, since the peak is often too brief to be seen.
func mapPanel(r *study.Row, cells []result.Cell, end xy) *panel {
	pn := &panel{x: linearIn(4, eventsName, study.Plain, 0, end.x), y: linearIn(4, "Address", study.Bytes, 0, end.y)}
	pn.x.grid, pn.y.grid, pn.x.max = false, false, 1.16*end.x
	critical, name := criticalColumn(r, cells)
	pn.x.ticks = append(study.Filter(pn.x.ticks, func(t plot.Tick) bool { return t.Value < 0.94*end.x }), plot.Tick{Value: 1.1 * end.x, Label: name})
	pn.add(func(pen pen) {
		paint := func(cells []result.Cell, first, last, left, right float64) {
			area := vg.Rectangle{Min: pen.at(left, 0).Add(vg.Point{X: 0.25, Y: 0.25}), Max: pen.at(right, pn.y.max)}
			pen.DrawImage(area, paintMap(cells, first, xy{last, pn.y.max}, area.Size()))
		}
		paint(cells, 0, end.x, 0, end.x)
		paint(critical, float64(critical[0].StartEvent), float64(critical[0].EndEvent), 1.04*end.x, pn.x.max)
	})
	return pn
}

// criticalColumn returns the cells at the failure, or else where most bytes are requested.
func criticalColumn(r *study.Row, cells []result.Cell) (column []result.Cell, name string) {
	columns := study.GroupBy(cells, func(c result.Cell) int64 { return c.EndEvent })
	for _, column := range columns {
		if r.FailedEvent != nil && column[0].EndEvent == *r.FailedEvent+1 {
			return column, "failure"
		}
	}
	requested := func(column []result.Cell) (sum int64) {
		for _, c := range column {
			sum += c.RequestedBytes
		}
		return sum
	}
	return slices.MaxFunc(columns, func(a, b []result.Cell) int { return cmp.Compare(requested(a), requested(b)) }), "peak"
}

func panelTitle(marks study.Marks, r *study.Row, ownScale bool) string {
	title := marks.Run(r)
	if !r.Completed() {
		title += " (failed)"
	}
	if ownScale {
		title += " (own scale)"
	}
	return title
}

const mapShades = 32

var mapPalette = func() color.Palette {
	shades := color.Palette{paper}
	for i := range mapShades + 1 {
		shades = append(shades, blend(unusedInk, liveInk, float64(i)/mapShades))
	}
	return shades
}()

// paintMap colours each pixel by the cell at its centre, from an event up to an event and an address.
func paintMap(cells []result.Cell, first float64, end xy, size vg.Point) *image.Paletted {
	width, height := max(int(size.X.Dots(canvas.DotsPerInch)), 1), max(int(size.Y.Dots(canvas.DotsPerInch)), 1)
	picture := image.NewPaletted(image.Rect(0, 0, width, height), mapPalette)
	pixel := func(value int64, from, to float64, pixels int) int {
		return int(min(max(math.Round((float64(value)-from)/max(to-from, 1)*float64(pixels)), 0), float64(pixels)))
	}
	for _, c := range cells {
		if c.SizeBytes <= 0 {
			continue
		}
		share := min(max(float64(c.RequestedBytes)/float64(c.SizeBytes), 0), 1)
		shade := 1 + uint8(math.Round(share*mapShades))
		left, right := pixel(c.StartEvent, first, end.x, width), pixel(c.EndEvent, first, end.x, width)
		for y := pixel(c.OffsetBytes, 0, end.y, height); y < pixel(c.OffsetBytes+c.SizeBytes, 0, end.y, height); y++ {
			for x := left; x < right; x++ {
				picture.SetColorIndex(x, height-1-y, shade)
			}
		}
	}
	return picture
}
