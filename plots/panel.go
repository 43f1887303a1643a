package plots

import (
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/allocsim/allocsim/internal/study"
)

const (
	panelGap vg.Length = 10
	tickRoom vg.Length = 13
	nameRoom vg.Length = 13
)

// panel is a pair of axes with what is drawn between them.
type panel struct {
	title  string
	x, y   axis
	layers []layer
	// legend is for the lines of this panel alone, and goes below it.
	legend []key
	// right is room beyond the data, for figures.
	right vg.Length
}

func (p *panel) add(l layer) { p.layers = append(p.layers, l) }

// addFigures writes a column of figures to the right of a panel of rows.
func (p *panel) addFigures(head string, figures []string) {
	p.right = widest(smallText, append(slices.Clip(figures), head)) + 6
	p.add(func(pen pen) {
		style, x := aligned(smallText, draw.XRight), pen.Max.X+p.right
		for i, figure := range figures {
			pen.FillText(style, vg.Point{X: x, Y: pen.at(p.x.min, -float64(i)).Y}, figure)
		}
		pen.FillText(aligned(noteText, draw.XRight), vg.Point{X: x, Y: pen.Max.Y + 2}, head)
	})
}

func (p *panel) plot() *plot.Plot {
	made := plot.New()
	made.BackgroundColor = nil
	p.x.apply(&made.X)
	p.y.apply(&made.Y)
	if made.X.Tick.Label.YAlign = -1.15; p.x.upright { // clear of the ticks
		made.X.Tick.Label.Rotation, made.X.Tick.Label.XAlign, made.X.Tick.Label.YAlign = math.Pi/2, -1.04, noteText.YAlign
	}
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

// setPanels makes the body a grid of panels, whose data areas have the given height. A narrow figure
// has fewer columns.
func (p *page) setPanels(columns int, dataHeight vg.Length, panels ...*panel) {
	p.body = func(width vg.Length) block {
		columns := columns
		if isNarrow(width) {
			if columns = min(columns, 2); len(panels) <= 4 {
				columns = 1
			}
		}
		cell := (width+panelGap)/vg.Length(columns) - panelGap
		placed := study.Map(panels, func(pn *panel) *placedPanel { return pn.place(cell, dataHeight) })
		var rows []block
		for row := range slices.Chunk(placed, columns) {
			rows = append(rows, gap(panelGap/2), panelRow(row))
		}
		for i, pn := range placed {
			for j := i % columns; j < len(placed); j += columns {
				pn.left = max(pn.left, placed[j].ownLeft)
			}
		}
		return stack(rows[1:]...)
	}
}

// placedPanel is a panel whose labels have been fitted to a width.
type placedPanel struct {
	panel
	made                        *plot.Plot
	width, dataHeight, tickRoom vg.Length
	// The data of a column of panels have one left edge, however wide their tick labels are.
	ownLeft, left vg.Length
}

func (p *panel) place(width, dataHeight vg.Length) *placedPanel {
	placed := &placedPanel{panel: *p, width: width, dataHeight: dataHeight, tickRoom: tickRoom}
	if p.y.kind == namedRows {
		placed.fitRows()
	}
	room := width - p.right - roomFor(p.y.name) - widest(noteText, placed.y.labels()) - 8
	if placed.x = p.x.fitted(room); placed.x.upright {
		placed.tickRoom = widest(noteText, placed.x.labels())*1.04 + 4
	}
	placed.made = placed.plot()
	placed.ownLeft = placed.made.DataCanvas(placed.frame(draw.Canvas{})).Min.X
	return placed
}

// fitRows keeps the names of rows beside them if they fit two lines there, and else puts each above its row.
func (p *placedPanel) fitRows() {
	names, room := p.y.labels(), 0.4*p.width
	lines := study.Map(names, func(name string) []string { return wrap(noteText, name, room) })
	if !slices.ContainsFunc(lines, func(lines []string) bool { return len(lines) > 2 }) &&
		(!isNarrow(p.width) || widest(noteText, names) < 0.3*p.width) {
		p.y.ticks = slices.Clone(p.y.ticks)
		for i := range lines {
			p.y.ticks[i].Label = strings.Join(lines[i], "\n")
		}
		return
	}
	p.y.kind, p.y.ticks, p.dataHeight = headedRows, nil, p.dataHeight*1.2
	p.layers = append(slices.Clip(p.layers), func(pen pen) {
		for i, name := range names {
			style, at := smallText, vg.Point{X: pen.Min.X + 2, Y: pen.at(p.x.min, 0.49-float64(i)).Y + 3.5}
			style.Font.Size *= min(1, (p.width-6)/max(style.Width(name), 1))
			fillBox(pen.Canvas, paper, at.Sub(vg.Point{X: 1, Y: 4}), at.Add(vg.Point{X: style.Width(name) + 1, Y: 4}))
			pen.FillText(style, at, name)
		}
	})
}

// frame is the part of a canvas, from its top left corner, that the axes and the data fill.
func (p *placedPanel) frame(c draw.Canvas) draw.Canvas {
	c.Max.X, c.Min.Y = c.Min.X+p.width-p.right, c.Max.Y-p.dataHeight-p.tickRoom
	c.Min.X += roomFor(p.y.name)
	return c
}

// panelRow sets panels side by side, with their data at one height.
func panelRow(panels []*placedPanel) block {
	var above, below vg.Length
	titles, rests := make([]block, len(panels)), make([]block, len(panels))
	for i, p := range panels {
		titles[i] = paragraph(labelText, p.title, p.width)
		rests[i] = stack(gap(2), block{p.dataHeight + p.tickRoom, p.drawData}, p.xName(), legend(p.legend, p.width), gap(vg.Length(min(len(p.legend), 1)*3)))
		above, below = max(above, titles[i].height), max(below, rests[i].height)
	}
	return block{above + below, func(c draw.Canvas) {
		for i, p := range panels {
			indent := max(min(p.left, p.width-labelText.Width(p.title)), 0)
			titles[i].draw(draw.Crop(c, indent, 0, 0, titles[i].height-above))
			rests[i].draw(draw.Crop(c, 0, 0, 0, -above))
			c.Min.X += p.width + panelGap
		}
	}}
}

func (p *placedPanel) drawData(c draw.Canvas) {
	c = p.frame(c)
	p.made.Draw(draw.Crop(c, p.left-p.ownLeft, 0, 0, 0))
	name := aligned(labelText, draw.XCenter)
	name.Rotation = math.Pi / 2
	c.FillText(name, vg.Point{X: c.Min.X - 8, Y: c.Max.Y - p.dataHeight/2}, p.y.name)
}

// xName is centred under the data, as far as the panel's width allows.
func (p *placedPanel) xName() block {
	name := paragraph(aligned(labelText, draw.XCenter), p.x.name, p.width)
	return block{name.height + min(name.height, 3), func(c draw.Canvas) {
		slack := max(p.width-labelText.Width(p.x.name), 0) / 2
		name.draw(draw.Crop(c, min(max((p.left-p.right)/2, -slack), slack), 0, 0, -2))
	}}
}
