package study

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/units"
)

// Unit is the kind of a quantity.
type Unit int

// The units. A Ratio is shown as a percentage.
const (
	Plain Unit = iota
	Bytes
	Nanoseconds
	Ratio
	Joules
	Watts
)

// Measure is a figure of a run.
type Measure struct {
	Name string
	Unit Unit
	// Of returns NaN if the figure does not apply.
	Of func(*Run) float64
}

// The measures that runs are compared by.
var (
	Footprint  = Measure{"peak footprint", Bytes, func(r *Run) float64 { return float64(r.PeakPoolBytes) }}
	Overhead   = Measure{"over the lower bound", Ratio, overhead}
	VsBaseline = Measure{"against the baseline", Ratio, vsBaseline}
	Elapsed    = Measure{"modelled time", Nanoseconds, func(r *Run) float64 { return float64(r.ElapsedNs) }}
	Stall      = Measure{"modelled stall", Nanoseconds, func(r *Run) float64 { return float64(r.StallNs) }}
	Moved      = Measure{"bytes moved", Bytes, moved}
	SpilledOut = Measure{"bytes spilled", Bytes, func(r *Run) float64 { return Value(r.BytesSpilled) }}
	Throughput = Measure{"modelled GOPS", Plain, func(r *Run) float64 { return Value(r.ThroughputGOPS) }}
	Energy     = Measure{"modelled energy", Joules, func(r *Run) float64 { return Value(r.EnergyJoules) }}
)

// Value turns a null, or an infinity, into NaN.
func Value[T int64 | float64](v *T) float64 {
	if v == nil || math.IsInf(float64(*v), 0) {
		return math.NaN()
	}
	return float64(*v)
}

func overhead(r *Run) float64 {
	if !r.Completed() || r.Spilled() || r.PeakRequestedBytes <= 0 {
		return math.NaN()
	}
	return float64(r.PeakPoolBytes)/float64(r.PeakRequestedBytes) - 1
}

// An estimate may have started from a tidier pool than the baseline did, so it is not compared.
func vsBaseline(r *Run) float64 {
	base := r.Case.baseline
	if base == nil || r.Baseline || r.Estimate || math.IsNaN(overhead(r)+overhead(base)) || base.PeakPoolBytes == 0 {
		return math.NaN()
	}
	return float64(r.PeakPoolBytes)/float64(base.PeakPoolBytes) - 1
}

func moved(r *Run) float64 {
	if !r.MovesData && r.BytesMoved == 0 {
		return math.NaN()
	}
	return float64(r.BytesMoved)
}

// Text formats the run's figure.
func (m Measure) Text(r *Run) string { return m.Unit.Format(m.Of(r)) }

// Values returns the figures of the completed runs that have one.
func (m Measure) Values(runs []*Run) []float64 {
	var values []float64
	for _, r := range runs {
		if v := m.Of(r); r.Completed() && !math.IsNaN(v) {
			values = append(values, v)
		}
	}
	return values
}

// Sorted returns the runs with the least figure first, and those that did not complete last.
func (m Measure) Sorted(runs []*Run) []*Run {
	key := func(r *Run) float64 {
		if v := m.Of(r); r.Completed() && !math.IsNaN(v) {
			return v
		}
		return math.Inf(1)
	}
	return slices.SortedStableFunc(slices.Values(runs), func(a, b *Run) int { return cmp.Compare(key(a), key(b)) })
}

// Least returns the completed runs that share the least figure.
func (m Measure) Least(runs []*Run) []*Run {
	values := m.Values(runs)
	if len(values) == 0 {
		return nil
	}
	least := slices.Min(values)
	return Filter(runs, func(r *Run) bool { return r.Completed() && m.Of(r) == least })
}

// Spread returns the mean and the sample standard deviation, which are NaN for too few values.
func Spread(values []float64) (mean, deviation float64) {
	for _, v := range values {
		mean += v
	}
	if mean /= float64(len(values)); len(values) < 2 {
		return mean, math.NaN()
	}
	for _, v := range values {
		deviation += (v - mean) * (v - mean)
	}
	return mean, math.Sqrt(deviation / float64(len(values)-1))
}

// Format writes a value to about three digits, and NaN as nothing.
func (u Unit) Format(v float64) string {
	switch {
	case math.IsNaN(v):
		return ""
	case u == Bytes:
		return Size(v)
	case u == Ratio:
		return percent(v)
	case u == Plain:
		return digits(v)
	}
	divisor, name := u.Scale(math.Abs(v))
	return digits(v/divisor) + " " + name
}

// Scale returns the multiple of the unit that suits values up to top, and its name.
func (u Unit) Scale(top float64) (divisor float64, name string) {
	step, names := 1000.0, []string{""}
	divisor = 1
	switch u {
	case Bytes:
		step, names = 1024, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"}
	case Nanoseconds:
		names = []string{"ns", "µs", "ms", "s"}
	case Joules:
		divisor, names = 1e-9, []string{"nJ", "µJ", "mJ", "J", "kJ", "MJ"}
	case Watts:
		divisor, names = 1e-6, []string{"µW", "mW", "W", "kW"}
	case Ratio:
		return 0.01, "%"
	case Plain:
	}
	for len(names) > 1 && top >= divisor*step*(1-1e-9) {
		divisor, names = divisor*step, names[1:]
	}
	return divisor, names[0]
}

// Size writes a number of bytes.
func Size(bytes float64) string { return units.Bytes(math.Round(bytes)).String() }

// Signed writes a ratio as a change: "+1.5%".
func Signed(ratio float64) string {
	if ratio > 0 {
		return "+" + percent(ratio)
	}
	return Ratio.Format(ratio)
}

// percent never rounds a value that is not zero to zero, which would claim a perfect result.
func percent(ratio float64) string {
	switch p := math.Abs(100 * ratio); {
	case p == 0:
		return "0%"
	case p < 0.05:
		return strconv.FormatFloat(100*ratio, 'f', min(int(-math.Floor(math.Log10(p))), 6), 64) + "%"
	case p < 99.95:
		return fmt.Sprintf("%.1f%%", 100*ratio)
	}
	return Grouped(int64(math.Round(100*ratio))) + "%"
}

func digits(v float64) string {
	size := math.Abs(v)
	switch {
	case size == 0:
		return "0"
	case size >= 99.95:
		return Grouped(int64(math.Round(v)))
	}
	return strconv.FormatFloat(v, 'f', min(2-int(math.Floor(math.Log10(size*1.0005))), 9), 64)
}

// Grouped writes a number with commas between its thousands.
func Grouped(n int64) string {
	text := strconv.FormatInt(n, 10)
	for i := len(text) - 3; i > 0 && !strings.HasSuffix(text[:i], "-"); i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
