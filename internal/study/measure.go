package study

import (
	"cmp"
	"math"
	"slices"
)

// Measure is a figure of a run.
type Measure struct {
	Name string
	Unit Unit
	// Of returns NaN if the figure does not apply.
	Of func(*Row) float64
}

// The measures that runs are compared by.
var (
	Footprint  = Measure{"peak footprint", Bytes, func(r *Row) float64 { return float64(r.PeakPoolBytes) }}
	Needed     = Measure{"needed capacity", Bytes, needed}
	Overhead   = Measure{"over the lower bound", Ratio, overhead}
	VsBaseline = Measure{"against the baseline", Ratio, vsBaseline}
	Elapsed    = Measure{"modelled time", Nanoseconds, func(r *Row) float64 { return float64(r.ElapsedNs) }}
	Stall      = Measure{"modelled stall", Nanoseconds, func(r *Row) float64 { return float64(r.StallNs) }}
	Moved      = Measure{"bytes moved", Bytes, moved}
	SpilledOut = Measure{"bytes spilled", Bytes, func(r *Row) float64 { return Value(r.BytesSpilled) }}
	Throughput = Measure{"modelled GOPS", Plain, func(r *Row) float64 { return Value(r.ThroughputGOPS) }}
	Energy     = Measure{"modelled energy", Joules, func(r *Row) float64 { return Value(r.EnergyJoules) }}
)

// Value turns a null, or an infinity, into NaN.
func Value[T int64 | float64](v *T) float64 {
	if v == nil || math.IsInf(float64(*v), 0) {
		return math.NaN()
	}
	return float64(*v)
}

func needed(r *Row) float64 { return Value(r.MinCapacityBytes) }

// memory is what a run is judged by: the capacity that it needs if that was sought, else its footprint.
func memory(r *Row) float64 {
	if r.AtSmallest() {
		return needed(r)
	}
	return float64(r.PeakPoolBytes)
}

// Memory returns the measure of memory that some runs are compared by.
func Memory(runs []*Row) Measure {
	if len(runs) > 0 && len(Filter(runs, (*Row).AtSmallest)) == len(runs) {
		return Needed
	}
	return Footprint
}

func overhead(r *Row) float64 {
	if !r.Completed() || r.Spilled() || r.Case.bound <= 0 {
		return math.NaN()
	}
	return memory(r)/float64(r.Case.bound) - 1
}

// vsBaseline sets a repacked run only against another, as it started from a less fragmented pool.
func vsBaseline(r *Row) float64 {
	base := r.Case.baseline
	if base == nil || r.RunID == base.RunID || r.Repacked != base.Repacked || math.IsNaN(overhead(r)+overhead(base)) || memory(base) == 0 {
		return math.NaN()
	}
	return memory(r)/memory(base) - 1
}

func moved(r *Row) float64 {
	if !r.MovesData && r.BytesMoved == 0 {
		return math.NaN()
	}
	return float64(r.BytesMoved)
}

// Text formats the run's figure.
func (m Measure) Text(r *Row) string { return m.Unit.Format(m.Of(r)) }

// Values returns the figures of the ranked runs that have one.
func (m Measure) Values(runs []*Row) []float64 {
	var values []float64
	for _, r := range runs {
		if v := m.Of(r); r.Ranked() && !math.IsNaN(v) {
			values = append(values, v)
		}
	}
	return values
}

// Sorted returns the runs with the least figure first, and those that did not complete last.
func (m Measure) Sorted(runs []*Row) []*Row {
	key := func(r *Row) float64 {
		if r.Completed() {
			return nanLast(m.Of(r))
		}
		return math.Inf(1)
	}
	return slices.SortedStableFunc(slices.Values(runs), func(a, b *Row) int { return cmp.Compare(key(a), key(b)) })
}

// nanLast makes a missing figure sort after all others.
func nanLast(v float64) float64 {
	if math.IsNaN(v) {
		return math.Inf(1)
	}
	return v
}

// Least returns the ranked runs that share the least figure.
func (m Measure) Least(runs []*Row) []*Row {
	values := m.Values(runs)
	if len(values) == 0 {
		return nil
	}
	least := slices.Min(values)
	return Filter(runs, func(r *Row) bool { return r.Ranked() && m.Of(r) == least })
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
