package plots

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"

	"github.com/allocsim/allocsim/internal/study"
)

// axis is a range with its ticks.
type axis struct {
	name     string
	min, max float64
	ticks    []plot.Tick
	log      bool
	// floor is where a logarithmic axis puts zero, if that is not its start.
	floor float64
	// grid says whether the ticks get lines across the panel.
	grid bool
	kind axisKind
	// upright says that the labels are turned, for want of room.
	upright bool
}

type axisKind int

const (
	numeric axisKind = iota
	namedColumns
	namedRows
	// headedRows have their names above them, so each takes only the lower part of its place.
	headedRows
)

type headedScale struct{}

func (headedScale) Normalize(low, high, v float64) float64 {
	if row := math.Round(v); v > low && v < high {
		v = row - 0.2 + 0.58*(v-row)
	}
	return (v - low) / (high - low)
}

// logScale puts what is below its floor, such as zero, on it.
type logScale struct{ floor float64 }

func (s logScale) Normalize(low, high, v float64) float64 {
	return math.Log(max(v, low, s.floor)/low) / math.Log(high/low)
}

// linear spans low to high, with round ticks in a unit that the name gives.
func linear(name string, unit study.Unit, low, high float64) axis {
	return linearIn(6, name, unit, low, high)
}

// linearIn is linear with at most so many steps between ticks.
func linearIn(steps float64, name string, unit study.Unit, low, high float64) axis {
	if !(high > low) {
		one, _ := unit.Scale(math.Abs(low))
		high = low + one
	}
	divisor, unitName := unit.Scale(max(math.Abs(low), math.Abs(high)))
	a := axis{name: name, min: low, max: high, grid: true}
	if unitName != "" && name != "" {
		a.name += " (" + unitName + ")"
	}
	step := roundStep((high - low) / divisor / steps)
	decimals := max(0, -int(math.Floor(math.Log10(step)+1e-9)))
	for i := math.Ceil(low / divisor / step); i*step*divisor <= high*(1+1e-12) && len(a.ticks) < 10; i++ {
		label := strconv.FormatFloat(i*step, 'f', decimals, 64)
		if decimals == 0 || i == 0 {
			label = study.Grouped(int64(i * step))
		}
		a.ticks = append(a.ticks, plot.Tick{Value: i * step * divisor, Label: label})
	}
	return a
}

// roundStep returns the least of 1, 2 and 5 times a power of ten that is at least step.
func roundStep(step float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(step)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= step {
			return factor * power
		}
	}
	return 10 * power
}

// extent returns the least and the greatest of the values that are not NaN, or zeros.
func extent(values []float64) (low, high float64) {
	if values = study.Filter(values, func(v float64) bool { return !math.IsNaN(v) }); len(values) == 0 {
		return 0, 0
	}
	return slices.Min(values), slices.Max(values)
}

// fromZero spans the values and zero.
func fromZero(name string, unit study.Unit, values []float64) axis {
	low, high := extent(values)
	return linear(name, unit, min(low, 0)*1.08, max(high, 0)*1.08)
}

// around spans only the values, with a margin.
func around(name string, unit study.Unit, values []float64) axis {
	low, high := extent(values)
	margin := max((high-low)*0.08, math.Abs(high)*0.002)
	if low >= 0 {
		return linear(name, unit, max(low-margin, 0), high+margin)
	}
	return linear(name, unit, low-margin, high+margin)
}

// fitting returns a linear axis from zero, or a logarithmic one if a linear one would flatten most values.
func fitting(name string, unit study.Unit, values []float64) axis {
	least, _ := extent(values)
	low, high := extent(study.Filter(values, func(v float64) bool { return v > 0 }))
	if least < 0 || high <= 50*low || unit == study.Ratio && high < 1.5 {
		return fromZero(name, unit, values)
	}
	return logarithmic(name, unit, values)
}

// logarithmic has a tick at each power of ten, or of four for bytes. If some value is zero, it gets
// the first tick.
func logarithmic(name string, unit study.Unit, values []float64) axis {
	base := 10.0
	if unit == study.Bytes {
		base = 4
	}
	low, high := extent(study.Filter(values, func(v float64) bool { return v > 0 }))
	if high == 0 {
		return fromZero(name, unit, values)
	}
	if unit == study.Ratio {
		low = max(low, 1e-4)
	}
	from, to := math.Log(low)/math.Log(base), math.Log(high)/math.Log(base)
	if to-from < 2 { // too short to be sure of two ticks
		from, to = math.Floor(from), math.Floor(to)+1
	} else {
		from, to = from-0.04*(to-from), to+0.04*(to-from)
		if math.Floor(to)-math.Ceil(from) < 2 { // the lowest values would have no tick near them
			from = math.Floor(from)
		}
	}
	first, last, stride := math.Ceil(from), math.Floor(to), math.Ceil((to-from)/7)
	a := axis{name: name + " (log scale)", min: math.Pow(base, from), max: math.Pow(base, to), log: true, grid: true}
	if slices.Contains(values, 0) {
		a.min /= math.Pow(base, max(stride/2, (to-from)/8))
		a.ticks = append(a.ticks, plot.Tick{Value: a.min, Label: "0"})
	}
	for power := first; power <= last; power += stride {
		a.ticks = append(a.ticks, plot.Tick{Value: math.Pow(base, power), Label: terse(unit.Format(math.Pow(base, power)))})
	}
	return a
}

var needlessZeros = strings.NewReplacer(".00 ", " ", ".0 ", " ", ".0%", "%")

// terse drops the decimals of a round value.
func terse(text string) string { return strings.TrimSpace(needlessZeros.Replace(text + " ")) }

// categories puts the labels at 0, 1, 2 and so on, naming at most limit of them.
func categories(name string, labels []string, limit int) axis {
	a := axis{name: name, kind: namedColumns, min: -0.5, max: float64(len(labels)) - 0.5}
	for i := 0; i < len(labels); i += (len(labels) + limit - 1) / limit {
		a.ticks = append(a.ticks, plot.Tick{Value: float64(i), Label: labels[i]})
	}
	return a
}

// rows is a vertical axis on which label i is at -i, so that the first is on top.
func rows(labels []string) axis {
	a := axis{kind: namedRows, min: 0.4 - float64(len(labels)), max: 0.6}
	for i, label := range labels {
		a.ticks = append(a.ticks, plot.Tick{Value: -float64(i), Label: label})
	}
	return a
}

// unnamed is the axis without its name, for a panel whose neighbour gives it.
func (a axis) unnamed() axis {
	a.name = ""
	return a
}

func (a axis) apply(to *plot.Axis) {
	to.Min, to.Max, to.Padding = a.min, a.max, 0
	to.Color, to.Tick.Color, to.Tick.Length = mutedInk, mutedInk, 2.5
	to.Tick.Label.Font, to.Tick.Label.Color = noteText.Font, ink
	to.Tick.Marker = plot.ConstantTicks(a.ticks)
	to.Scale = a.scale()
}

func (a axis) scale() plot.Normalizer {
	switch {
	case a.log:
		return logScale{a.floor}
	case a.kind == headedRows:
		return headedScale{}
	}
	return plot.LinearScale{}
}

func (a axis) labels() []string {
	return study.Map(a.ticks, func(t plot.Tick) string { return t.Label })
}

// fitted keeps the labels of a horizontal axis apart. Names are turned, and some numbers are left out.
func (a axis) fitted(length vg.Length) axis {
	if a.kind == namedColumns {
		a.upright = (widest(noteText, a.labels())+3)*vg.Length(len(a.ticks)) > length
		return a
	}
	a.ticks = slices.Clone(a.ticks)
	taken := vg.Length(math.Inf(1))
	for i, tick := range slices.Backward(a.ticks) {
		at, half := length*vg.Length(a.scale().Normalize(a.min, a.max, tick.Value)), noteText.Width(tick.Label)/2
		if at+half+4 > taken {
			a.ticks[i].Label = ""
		} else {
			taken = at - half
		}
	}
	return a
}

// padded leaves room before the first tick, so that markers there stay clear of the other axis.
func (a axis) padded() axis {
	if a.log {
		a.floor = a.min
		a.min /= math.Pow(a.max/a.min, 0.03)
	} else {
		a.min -= (a.max - a.min) * 0.03
	}
	return a
}
