package plots

import (
	"math"
	"strings"

	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/study"
)

// Lengths are in points. The width is that of a two-column paper's text.
const (
	pageWidth  vg.Length = 6.75 * vg.Inch
	margin     vg.Length = 8
	lineHeight vg.Length = 12
	keyWidth   vg.Length = 20
)

// page lays a figure out from the top: title, subtitle, body, legend, notes.
type page struct {
	subtitle   string
	bodyHeight vg.Length
	body       func(draw.Canvas)
	legend     []key
	// marked is the runs whose marks the figure shows, and so must explain.
	marked []*study.Row
	note   string
}

// key is an entry of the legend. Its sample is centred on the given point.
type key struct {
	label  string
	sample func(draw.Canvas, vg.Point)
}

func lineKey(label string, l look) key {
	return key{label, func(c draw.Canvas, at vg.Point) { c.StrokeLine2(l.stroke(1.6), at.X-7, at.Y, at.X+7, at.Y) }}
}

func markerKey(label string, l look) key {
	return key{label, func(c draw.Canvas, at vg.Point) { l.mark(c, at, markerRadius) }}
}

func boxKey(label string, l look) key {
	return key{label, func(c draw.Canvas, at vg.Point) {
		fillBox(c, l.colour, at.Sub(vg.Point{X: 7, Y: 3.5}), at.Add(vg.Point{X: 7, Y: 3.5}))
	}}
}

// legendGrid returns as many equal columns as the longest label allows.
func (p page) legendGrid() (columns, lines int, columnWidth vg.Length) {
	if len(p.legend) == 0 {
		return 0, 0, 0
	}
	room := pageWidth - 2*margin
	for _, k := range p.legend {
		columnWidth = max(columnWidth, keyWidth+labelText.Width(fit(labelText, k.label, room-keyWidth-12))+12)
	}
	columns = max(int(room/columnWidth), 1)
	return columns, (len(p.legend) + columns - 1) / columns, columnWidth
}

func (p page) notes() []string {
	marks := study.Map(study.CaveatsOf(p.marked), func(c study.Caveat) string { return c.Mark + " " + c.Name })
	return study.Filter([]string{strings.Join(marks, " · "), p.note}, func(line string) bool { return line != "" })
}

const headHeight = 3*lineHeight + 1

func (p page) height() vg.Length {
	_, lines, _ := p.legendGrid()
	return 2*margin + headHeight + p.bodyHeight + vg.Length(lines+len(p.notes()))*lineHeight + 4
}

func (p page) draw(title string, c draw.Canvas) {
	c = draw.Crop(c, margin, -margin, margin, -margin)
	room := c.Size().X
	c.FillText(titleText, vg.Point{X: c.Min.X, Y: c.Max.Y - 6}, fit(titleText, title, room))
	c.FillText(noteText, vg.Point{X: c.Min.X, Y: c.Max.Y - 20}, fit(noteText, p.subtitle, room))

	body := c
	body.Max.Y -= headHeight
	body.Min.Y = body.Max.Y - p.bodyHeight
	p.body(body)

	top := body.Min.Y - 6 - lineHeight/2
	columns, lines, columnWidth := p.legendGrid()
	for i, k := range p.legend {
		at := vg.Point{X: c.Min.X + vg.Length(i%columns)*columnWidth, Y: top - vg.Length(i/columns)*lineHeight}
		k.sample(c, at.Add(vg.Point{X: 8}))
		c.FillText(labelText, at.Add(vg.Point{X: keyWidth}), fit(labelText, k.label, room-keyWidth-12))
	}
	for i, note := range p.notes() {
		c.FillText(noteText, vg.Point{X: c.Min.X, Y: top - vg.Length(lines+i)*lineHeight}, fit(noteText, note, room))
	}
}

// fit shortens a line until it is no wider than room.
func fit(style text.Style, line string, room vg.Length) string {
	short := plaintext.Shorten(line, 200)
	for columns := plaintext.Width(short); columns > 3; {
		width := style.Width(short)
		if width <= room {
			break
		}
		columns = max(min(columns-1, int(float64(columns)*float64(room/width))+1), 3)
		short = plaintext.Shorten(line, columns)
	}
	return short
}

// fitTwoLines breaks a long name near its middle before it gives up any of it, since the names in a
// sweep may differ anywhere.
func fitTwoLines(style text.Style, line string, room vg.Length) string {
	if fit(style, line, room) == line {
		return line
	}
	cut := 0
	for i, r := range line {
		if strings.ContainsRune(" ,:", r) && math.Abs(float64(2*(i+1)-len(line))) < math.Abs(float64(2*cut-len(line))) {
			cut = i + 1
		}
	}
	if cut == 0 {
		return fit(style, line, room)
	}
	return fit(style, strings.TrimSpace(line[:cut]), room) + "\n" + fit(style, strings.TrimSpace(line[cut:]), room)
}

// wrap breaks a column's label between its parts, and within a part after punctuation.
func wrap(label string, room vg.Length) (lines []string) {
	style := smallText
	for part := range strings.SplitSeq(label, " · ") {
		for style.Width(part) > room && len(lines) < 5 {
			cut := 0
			for i, r := range part {
				if strings.ContainsRune(" .,:_/-", r) && i+1 < len(part) && style.Width(part[:i+1]) <= room {
					cut = i + 1
				}
			}
			if cut == 0 {
				break
			}
			lines, part = append(lines, strings.TrimSpace(part[:cut])), part[cut:]
		}
		lines = append(lines, fit(style, part, room))
	}
	return lines
}

// axisName is a measure's name as it starts an axis label.
func axisName(m study.Measure) string { return strings.ToUpper(m.Name[:1]) + m.Name[1:] }
