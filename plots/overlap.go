package plots

import (
	"math"
	"sort"

	"gonum.org/v1/plot/vg"
)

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
		i := sort.Search(len(a), func(i int) bool { return a[i].x >= point.x })
		if i < len(a) && math.Abs(float64(p.at(point.x, a[i].y).Y-p.at(point.x, point.y).Y)) < nearby {
			near++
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
