package plots

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/study"
)

// Lengths are in points. The width and the height are those of a two-column paper's text.
const (
	pageWidth  vg.Length = 6.75 * vg.Inch
	pageHeight vg.Length = 9 * vg.Inch
	margin     vg.Length = 8
	lineHeight vg.Length = 11
	keyWidth   vg.Length = 20
)

// isNarrow reports whether a width is that of one column.
func isNarrow(width vg.Length) bool { return width < pageWidth/2 }

// block is a part of a figure that has been laid out for some width. It draws from its canvas's top.
type block struct {
	height vg.Length
	draw   func(draw.Canvas)
}

func gap(height vg.Length) block { return block{height, func(draw.Canvas) {}} }

func stack(blocks ...block) (all block) {
	for _, b := range blocks {
		all.height += b.height
	}
	all.draw = func(c draw.Canvas) {
		for _, b := range blocks {
			b.draw(c)
			c.Max.Y -= b.height
		}
	}
	return all
}

func paragraph(style text.Style, words string, width vg.Length) block {
	lines, pitch := wrap(style, words, width), style.Font.Size+2.5
	return block{pitch * vg.Length(len(lines)), func(c draw.Canvas) {
		x := c.Min.X - vg.Length(style.XAlign)*width
		for i, line := range lines {
			c.FillText(style, vg.Point{X: x, Y: c.Max.Y - pitch*(vg.Length(i)+0.5)}, line)
		}
	}}
}

// page is a figure before its width is known. From the top it has a title, a subtitle, a body, a
// legend and notes.
type page struct {
	subtitle string
	untitled bool
	body     func(width vg.Length) block
	legend   []key
	marks    study.Marks
	note     string
}

// say adds a sentence to the note.
func (p *page) say(format string, args ...any) {
	p.note = strings.TrimSpace(p.note + " " + fmt.Sprintf(format, args...))
}

func (p page) layOut(title string, width vg.Length) block {
	width -= 2 * margin
	var blocks []block
	if !p.untitled {
		blocks = []block{paragraph(titleText, title, width), paragraph(noteText, p.subtitle, width), gap(8)}
	}
	blocks = append(blocks, p.body(width), gap(4), legend(p.legend, width), gap(2))
	for _, note := range append(p.marks.Notes(), p.note) {
		blocks = append(blocks, paragraph(noteText, note, width))
	}
	content := stack(blocks...)
	return block{content.height + 2*margin, func(c draw.Canvas) { content.draw(draw.Crop(c, margin, -margin, margin, -margin)) }}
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

func markedLineKey(label string, l look) key {
	return key{label, func(c draw.Canvas, at vg.Point) {
		c.StrokeLine2(l.stroke(1.1), at.X-7, at.Y, at.X+7, at.Y)
		l.mark(c, at, markerRadius)
	}}
}

func boxKey(label string, l look) key {
	return key{label, func(c draw.Canvas, at vg.Point) {
		fillBox(c, l.colour, at.Sub(vg.Point{X: 7, Y: 3.5}), at.Add(vg.Point{X: 7, Y: 3.5}))
	}}
}

// legend sets the keys in columns that suit a middling label. A longer one takes several columns.
func legend(keys []key, width vg.Length) block {
	if len(keys) == 0 {
		return gap(0)
	}
	needs := study.Map(keys, func(k key) vg.Length { return keyWidth + noteText.Width(k.label) + 8 })
	columns := max(int(width/slices.Sorted(slices.Values(needs))[len(needs)*2/3]), 1)
	pitch := width / vg.Length(columns)
	var lines []block
	for next := 0; next < len(keys); {
		var line []func(draw.Canvas)
		height := lineHeight
		for column := 0; next < len(keys); next++ {
			span := min(int(math.Ceil(float64(needs[next]/pitch))), columns)
			if column+span > columns {
				break
			}
			k, left := keys[next], vg.Length(column)*pitch
			label := paragraph(textStyle(8, ink), k.label, vg.Length(span)*pitch-keyWidth)
			line = append(line, func(c draw.Canvas) {
				k.sample(c, vg.Point{X: c.Min.X + left + 8, Y: c.Max.Y - lineHeight/2})
				label.draw(draw.Crop(c, left+keyWidth, 0, 0, 0))
			})
			column, height = column+span, max(height, label.height)
		}
		lines = append(lines, block{height, func(c draw.Canvas) {
			for _, drawKey := range line {
				drawKey(c)
			}
		}})
	}
	return stack(lines...)
}

// wrap breaks text into lines no wider than room: at spaces, else after punctuation, else anywhere.
// It gives up nothing of a name of any sane length, since the names in a sweep may differ anywhere.
func wrap(style text.Style, words string, room vg.Length) (lines []string) {
	for rest := plaintext.Shorten(words, 600); rest != ""; {
		end := len(rest)
		if style.Width(rest) > room {
			end = breakPoint(style, rest, room)
		}
		lines, rest = append(lines, strings.TrimSpace(rest[:end])), strings.TrimSpace(rest[end:])
	}
	return lines
}

func breakPoint(style text.Style, line string, room vg.Length) int {
	var width vg.Length
	end := len(line)
	for i, r := range line {
		if width += style.Width(string(r)); width > room && i > 0 {
			end = i
			break
		}
	}
	for _, after := range []string{" ", ",:/", "_-=."} {
		if i := strings.LastIndexAny(line[:end], after); 4*i > end {
			return i + 1
		}
	}
	return end
}

func widest(style text.Style, lines []string) (width vg.Length) {
	for _, line := range lines {
		width = max(width, style.Width(line))
	}
	return width
}

// axisName is a measure's name as it starts an axis label.
func axisName(m study.Measure) string { return strings.ToUpper(m.Name[:1]) + m.Name[1:] }

// inFull says of an overhead which memory it is of.
func inFull(m study.Measure, runs []*study.Row) study.Measure {
	if m.Name == study.Overhead.Name {
		m.Name = study.Memory(runs).Name + " " + m.Name
	}
	return m
}

// maxRows is the most rows of one figure. Any more continue in the next.
const maxRows = 40

// inParts cuts items into as few equal parts as have at most limit each.
func inParts[T any](items []T, limit int) [][]T {
	if len(items) == 0 {
		return nil
	}
	parts := (len(items) + limit - 1) / limit
	return slices.Collect(slices.Chunk(items, (len(items)+parts-1)/parts))
}

// numbered says of figures that continue one another which part each is.
func numbered(figures []Figure) []Figure {
	for i := range figures {
		if len(figures) > 1 {
			figures[i].page.subtitle += fmt.Sprintf(" · part %d of %d", i+1, len(figures))
		}
	}
	return figures
}
