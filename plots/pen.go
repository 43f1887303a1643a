package plots

import (
	"image/color"
	"math"
	"slices"
	"sort"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/allocsim/allocsim/internal/study"
)

type xy struct{ x, y float64 }

// pen draws in a panel, in the coordinates of its data.
type pen struct {
	draw.Canvas
	plot *plot.Plot
}

// layer is a part of a panel, drawn over those before it.
type layer func(pen)

// Plot makes a layer a plot.Plotter.
func (l layer) Plot(c draw.Canvas, p *plot.Plot) { l(pen{c, p}) }

func (p pen) at(x, y float64) vg.Point {
	// Far outside the panel all is alike, and the rasteriser's time grows with the distance.
	near := func(share float64) float64 { return min(max(share, -10), 10) }
	return vg.Point{X: p.X(near(p.plot.X.Norm(x))), Y: p.Y(near(p.plot.Y.Norm(y)))}
}

func (p pen) all(points []xy) []vg.Point {
	return study.Map(points, func(point xy) vg.Point { return p.at(point.x, point.y) })
}

// line leaves a gap at a point whose y is NaN.
func (p pen) line(l look, width vg.Length, points ...xy) {
	for start, end := 0, 0; end <= len(points); end++ {
		if end < len(points) && !math.IsNaN(points[end].y) {
			continue
		}
		if end-start > 1 {
			p.StrokeLines(l.stroke(width), p.ClipLinesXY(p.all(points[start:end]))...)
		}
		start = end + 1
	}
}

// area fills what lies under a line.
func (p pen) area(colour color.Color, points []xy) {
	if len(points) > 1 {
		outline := append(p.all(points), p.at(points[len(points)-1].x, 0), p.at(points[0].x, 0))
		p.FillPolygon(colour, p.ClipPolygonXY(outline))
	}
}

func (p pen) marker(l look, x, y float64) {
	if !math.IsNaN(x + y) {
		l.mark(p.Canvas, p.at(x, y), markerRadius)
	}
}

func (l look) stroke(width vg.Length) draw.LineStyle {
	return draw.LineStyle{Color: l.colour, Width: width, Dashes: l.dashes}
}

func fillBox(c draw.Canvas, colour color.Color, from, to vg.Point) {
	c.SetColor(colour)
	c.Fill(vg.Rectangle{Min: from, Max: to}.Path())
}

type shape int

const (
	circle shape = iota
	square
	triangle
	diamond
	wedge
	cross

	markerRadius vg.Length = 2.8
)

func (l look) mark(c draw.Canvas, at vg.Point, radius vg.Length) {
	l.dashes = nil
	if l.shape == cross {
		c.StrokeLine2(l.stroke(1.3), at.X-radius, at.Y-radius, at.X+radius, at.Y+radius)
		c.StrokeLine2(l.stroke(1.3), at.X-radius, at.Y+radius, at.X+radius, at.Y-radius)
		return
	}
	// Each is a regular polygon, scaled so that all look equally large.
	polygon := [...]struct{ corners, turn, scale float64 }{
		circle: {16, 0, 1}, square: {4, 1.0 / 8, 1.25}, triangle: {3, 1.0 / 4, 1.35}, diamond: {4, 0, 1.3}, wedge: {3, 3.0 / 4, 1.35},
	}[l.shape]
	fill := func(colour color.Color, radius vg.Length) {
		var outline []vg.Point
		for i := 0.0; i < polygon.corners; i++ {
			sin, cos := math.Sincos(2 * math.Pi * (polygon.turn + i/polygon.corners))
			outline = append(outline, at.Add(vg.Point{X: vg.Length(cos), Y: vg.Length(sin)}.Scale(radius*vg.Length(polygon.scale))))
		}
		c.FillPolygon(colour, outline)
	}
	fill(l.colour, radius)
	if l.hollow {
		fill(paper, 0.55*radius)
	}
}

// markApart marks each line's points with its look. A marker that would hide another moves to the
// nearest free place, and a thin line leads from it to its point.
func (p pen) markApart(lines [][]xy, looks []look, radius vg.Length) {
	var taken []vg.Point
	var owners []look
	for i, line := range lines {
		others := len(taken) // a line's own markers may touch
		for _, point := range study.Filter(line, known) {
			at := p.at(point.x, point.y)
			free := p.freePlace(at, taken[:others], 2.8*radius)
			if free != at {
				p.StrokeLine2(look{colour: mutedInk}.stroke(0.4), at.X, at.Y, free.X, free.Y)
			}
			taken, owners = append(taken, free), append(owners, looks[i])
		}
	}
	for i, at := range taken {
		owners[i].mark(p.Canvas, at, radius)
	}
}

// freePlace searches in widening rings, sideways first, and gives up beyond the fourth.
func (p pen) freePlace(near vg.Point, taken []vg.Point, apart vg.Length) vg.Point {
	for ring := range 5 {
		for step := range max(6*ring, 1) {
			sin, cos := math.Sincos(math.Pi * (float64(step%2) + float64(step/2)/float64(max(3*ring, 1))))
			at := near.Add(vg.Point{X: vg.Length(cos), Y: vg.Length(sin)}.Scale(apart * vg.Length(ring)))
			hides := func(other vg.Point) bool { d := other.Sub(at); return d.Dot(d) < 0.95*apart*apart }
			if (ring == 0 || p.Contains(at)) && !slices.ContainsFunc(taken, hides) {
				return at
			}
		}
	}
	return near
}

// overlap is a line's place among lines that would hide each other.
type overlap struct{ index, count int }

// overlaps groups the lines that run together for most of their length.
func (p pen) overlaps(lines [][]xy) []overlap {
	leaders, counts := make([]int, len(lines)), make([]int, len(lines))
	places := make([]overlap, len(lines))
	for i := range lines {
		for leaders[i] < i && (leaders[leaders[i]] != leaders[i] || !p.together(lines[leaders[i]], lines[i])) {
			leaders[i]++
		}
		places[i].index = counts[leaders[i]]
		counts[leaders[i]]++
	}
	for i := range places {
		places[i].count = counts[leaders[i]]
	}
	return places
}

func (p pen) together(a, b []xy) bool {
	const probes, nearby = 24, 0.9
	near, seen := 0, 0
	for _, point := range evenly(b, probes) {
		if math.IsNaN(point.y) {
			continue
		}
		seen++
		// A line of steps has several points at one x.
		for i := sort.Search(len(a), func(i int) bool { return a[i].x >= point.x }); i < len(a); i++ {
			if math.Abs(float64(p.at(point.x, a[i].y).Y-p.at(point.x, point.y).Y)) < nearby {
				near++
				break
			}
			if i+1 == len(a) || a[i+1].x != point.x {
				break
			}
		}
	}
	return 3*near > 2*seen
}

// apply leaves gaps in a line so that the lines under it show through as stripes.
func (o overlap) apply(l look) look {
	const stripe = 5
	if o.index > 0 {
		l.dashes = []vg.Length{stripe * vg.Length(o.count-o.index), stripe * vg.Length(o.index)}
	}
	return l
}

// shift sets markers side by side.
func (o overlap) shift() vg.Point {
	return vg.Point{X: (vg.Length(o.index) - vg.Length(o.count-1)/2) * min(4, 16/vg.Length(o.count))}
}
