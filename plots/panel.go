package plots

import (
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const (
	panelGap vg.Length = 10
	tickRoom vg.Length = 13
	nameRoom vg.Length = 14
)

// panel is a pair of axes with what is drawn between them.
type panel struct {
	title  string
	x, y   axis
	layers []layer
}

func (p *panel) add(l layer) { p.layers = append(p.layers, l) }

func (p *panel) plot() *plot.Plot {
	made := plot.New()
	made.BackgroundColor = nil
	p.x.apply(&made.X)
	p.y.apply(&made.Y)
	made.X.Tick.Label.YAlign = -1.15 // clear of the ticks
	made.Add(layer(p.drawGrid))
	for _, l := range p.layers {
		made.Add(l)
	}
	return made
}

func (p *panel) drawGrid(pen pen) {
	style := draw.LineStyle{Color: gridInk, Width: 0.5}
	for _, tick := range p.x.ticks {
		if x := pen.at(tick.Value, p.y.min).X; p.x.grid && tick.Value > p.x.min {
			pen.StrokeLine2(style, x, pen.Min.Y, x, pen.Max.Y)
		}
	}
	for _, tick := range p.y.ticks {
		if y := pen.at(p.x.min, tick.Value).Y; p.y.grid && tick.Value > p.y.min {
			pen.StrokeLine2(style, pen.Min.X, y, pen.Max.X, y)
		}
	}
}

// roomFor returns the room that an axis name takes. We draw those ourselves, since the library
// shrinks the data to make way for a long name, and for any name on a logarithmic axis.
func roomFor(name string) vg.Length {
	if name == "" {
		return 0
	}
	return nameRoom
}

// setPanels makes the body a grid of panels, whose data areas have the given height.
func (p *page) setPanels(columns int, dataHeight vg.Length, panels ...*panel) {
	var tops []vg.Length
	for row := range slices.Chunk(panels, columns) {
		var above, below vg.Length
		for _, pn := range row {
			above, below = max(above, roomFor(pn.title)), max(below, roomFor(pn.x.name))
		}
		tops = append(tops, p.bodyHeight+above)
		p.bodyHeight += above + dataHeight + tickRoom + below + panelGap
	}
	p.bodyHeight -= panelGap
	p.body = func(c draw.Canvas) {
		width := (c.Size().X+panelGap)/vg.Length(columns) - panelGap
		for column := range columns {
			var stack []placedPanel
			for i := column; i < len(panels); i += columns {
				corner := vg.Point{X: c.Min.X + vg.Length(column)*(width+panelGap), Y: c.Max.Y - tops[i/columns]}
				cell := c
				cell.Min = corner.Add(vg.Point{X: roomFor(panels[i].y.name), Y: -dataHeight - tickRoom})
				cell.Max = corner.Add(vg.Point{X: width})
				stack = append(stack, placedPanel{panels[i], panels[i].plot(), cell})
			}
			drawAligned(stack)
		}
	}
}

type placedPanel struct {
	*panel
	made *plot.Plot
	cell draw.Canvas
}

// drawAligned gives a column of panels one left edge, however wide their tick labels are.
func drawAligned(stack []placedPanel) {
	areas := make([]vg.Rectangle, len(stack))
	var left vg.Length
	for i, p := range stack {
		areas[i] = p.made.DataCanvas(p.cell).Rectangle
		left = max(left, areas[i].Min.X)
	}
	for i, p := range stack {
		c, area := p.cell, areas[i]
		p.made.Draw(draw.Crop(c, left-area.Min.X, 0, 0, 0))
		// A title may start further left, if it needs the room.
		title := fit(labelText, p.title, c.Size().X)
		c.FillText(labelText, vg.Point{X: min(left, c.Max.X-labelText.Width(title)), Y: c.Max.Y + 8}, title)
		name := aligned(labelText, draw.XCenter)
		c.FillText(name, vg.Point{X: (left + area.Max.X) / 2, Y: c.Min.Y - 9}, fit(name, p.x.name, c.Max.X-left))
		name.Rotation = math.Pi / 2
		c.FillText(name, vg.Point{X: c.Min.X - 9, Y: (area.Min.Y + area.Max.Y) / 2}, p.y.name)
	}
}
