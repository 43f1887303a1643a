package plots

import (
	"image"
	"image/color"
	"math"

	"gonum.org/v1/plot/vg"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

func (s *subject) addressMap() []Figure {
	runs := study.Filter(s.shown, func(r *study.Run) bool { return len(s.layout[r.RunID]) > 0 })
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
	}
	top := usualMax(runs, study.Footprint.Of)
	panels := make([]*panel, len(runs))
	for i, r := range runs {
		pn := &panel{title: panelTitle(r, study.Footprint.Of(r) > top), x: linear(eventsName, study.Plain, 0, float64(events))}
		pn.y = linear("Address", study.Bytes, 0, max(top, study.Footprint.Of(r)))
		if i < len(runs)-columns {
			pn.x = pn.x.unnamed()
		}
		pn.x.grid, pn.y.grid = false, false
		pn.add(func(pen pen) {
			size := pen.Size()
			area := vg.Rectangle{Min: pen.Min.Add(vg.Point{X: 0.25, Y: 0.25}), Max: pen.Max}
			pen.DrawImage(area, paintMap(s.layout[r.RunID], xy{pn.x.max, pn.y.max}, int(size.X.Dots(dotsPerInch)), int(size.Y.Dots(dotsPerInch))))
		})
		panels[i] = pn
	}
	p := page{marked: runs, legend: []key{
		boxKey("requested", look{colour: liveInk}),
		boxKey("partly", look{colour: blend(unusedInk, liveInk, 0.5)}),
		boxKey("held but unused", look{colour: unusedInk}),
	}}
	p.setPanels(columns, height, panels...)
	return []Figure{{
		Name: "map", Title: "Address against time", page: p,
		Caption: "Each policy's pool, with its regions laid end to end. Amber between blue is fragmentation: " +
			"memory that is held but unused, and that live blocks keep apart. White is not held.",
	}}
}

func panelTitle(r *study.Run, ownScale bool) string {
	title := r.Marked()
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

// paintMap colours each pixel by the cell at its centre, up to the given event and address.
func paintMap(cells []result.Cell, end xy, width, height int) *image.Paletted {
	picture := image.NewPaletted(image.Rect(0, 0, max(width, 1), max(height, 1)), mapPalette)
	pixel := func(value int64, end float64, pixels int) int {
		return int(min(max(math.Round(float64(value)/end*float64(pixels)), 0), float64(pixels)))
	}
	for _, c := range cells {
		if c.SizeBytes <= 0 {
			continue
		}
		share := min(max(float64(c.RequestedBytes)/float64(c.SizeBytes), 0), 1)
		// Rounding up keeps a small live block, which is what pins a region, in sight.
		shade := 1 + uint8(math.Ceil(share*mapShades))
		left, right := pixel(c.StartEvent, end.x, width), pixel(c.EndEvent, end.x, width)
		for y := pixel(c.OffsetBytes, end.y, height); y < pixel(c.OffsetBytes+c.SizeBytes, end.y, height); y++ {
			for x := left; x < right; x++ {
				picture.SetColorIndex(x, height-1-y, shade)
			}
		}
	}
	return picture
}
