package study

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/sim/result"
)

// KVCase is the runs of KV caches on one log of requests, for one model on one device.
type KVCase struct {
	Title string
	Runs  []*KVRow
	// Series are the runs that differ only in the size of the pool, smallest first.
	Series [][]*KVRow
	// Pools has one run for each size, smallest first.
	Pools []*KVRow
}

// KVRow is a run with the words for it.
type KVRow struct {
	*result.KVRun
	// Label is the policy with the settings that vary in its case, and Pool the size of the cache.
	Label, Pool string
}

// KVCases groups the rows, in their order. Runs that failed come last, in cases without Pools.
func KVCases(runs []result.KVRun) []*KVCase {
	rows := make([]*KVRow, len(runs))
	for i := range runs {
		rows[i] = &KVRow{KVRun: &runs[i], Label: plaintext.Line(runs[i].Spec), Pool: poolName(&runs[i])}
	}
	var served, failed []*KVCase
	for _, rows := range GroupBy(rows, func(r *KVRow) string { return r.title() + r.TrafficHash }) {
		labelSettings(rows)
		if slices.ContainsFunc(rows, (*KVRow).hasFigures) {
			served = append(served, newKVCase(rows))
		}
		if runs := Filter(rows, func(r *KVRow) bool { return r.Error != nil }); len(runs) > 0 {
			failed = append(failed, &KVCase{Title: runs[0].title() + " · failed", Runs: runs, Series: [][]*KVRow{runs}})
		}
	}
	return append(served, failed...)
}

func (r *KVRow) title() string {
	if r.Model == nil {
		return plaintext.Line(r.Traffic + " · " + r.Hardware)
	}
	return plaintext.Line(r.Traffic + " · " + *r.Model + " · " + r.Hardware)
}

func (r *KVRow) hasFigures() bool { return r.Error == nil }

// newKVCase leaves out the runs that failed, which still count for the order of the series.
func newKVCase(all []*KVRow) *KVCase {
	rows := Filter(all, (*KVRow).hasFigures)
	bySize := slices.SortedStableFunc(slices.Values(rows), func(a, b *KVRow) int { return cmp.Compare(a.size(), b.size()) })
	c := &KVCase{Title: rows[0].title(), Runs: rows}
	for _, series := range GroupBy(all, func(r *KVRow) string { return r.Label }) {
		if runs := Filter(bySize, func(r *KVRow) bool { return r.Label == series[0].Label }); len(runs) > 0 {
			c.Series = append(c.Series, runs)
		}
	}
	c.Pools = UniqueBy(bySize, func(r *KVRow) string { return r.Pool })
	return c
}

// labelSettings adds to each label the settings in which the rows that have them differ.
func labelSettings(rows []*KVRow) {
	for field := range reflect.TypeFor[result.KVSettings]().Fields() {
		text := func(r *KVRow) string {
			if value := reflect.Indirect(reflect.ValueOf(r.KVSettings).FieldByIndex(field.Index)); value.IsValid() {
				return plaintext.Line(fmt.Sprintf(" %s=%v", field.Tag.Get("json"), value))
			}
			return ""
		}
		having := Filter(rows, func(r *KVRow) bool { return text(r) != "" })
		mayLack := field.Name == "StepMs" || field.Name == "OnlyModel"
		// The default share of the device follows the release, and shows in the pool anyway.
		follows := field.Name == "GPUMemoryUtilization" && Distinct(rows, text) <= Distinct(rows, func(r *KVRow) string { return *cmp.Or(r.Release, new("")) })
		if !follows && (Distinct(having, text) > 1 || mayLack && len(having) < len(rows)) {
			for _, r := range having {
				r.Label += text(r)
			}
		}
	}
	for _, r := range rows {
		if r.NeedsFuture {
			r.Label += " †"
		}
	}
}

func poolName(r *result.KVRun) string {
	switch {
	case r.NumBlocks == nil && r.Error != nil:
		return "unknown or unlimited"
	case r.NumBlocks == nil:
		return "unlimited"
	case r.CapacityBytes == nil:
		return Grouped(*r.NumBlocks) + " blocks"
	}
	return Size(float64(*r.CapacityBytes))
}

func (r *KVRow) size() float64 {
	if r.NumBlocks == nil {
		return math.Inf(1)
	}
	return float64(*cmp.Or(r.CapacityBytes, r.NumBlocks))
}

// FillsDevice reports whether the pool is the one that the device has room for.
func (r *KVRow) FillsDevice() bool {
	return r.NumBlocks != nil && r.DeviceBlocks != nil && *r.NumBlocks == *r.DeviceBlocks
}

// MarkedPool is Pool, with a mark if it is the device's.
func (r *KVRow) MarkedPool() string {
	if r.FillsDevice() {
		return "*" + r.Pool
	}
	return r.Pool
}

// KVMarks explains the marks that the rows have, and says which of them did not serve all the traffic.
func KVMarks(rows []*KVRow) (notes []string) {
	if slices.ContainsFunc(rows, (*KVRow).FillsDevice) {
		notes = append(notes, "* what the device has room for beside the weights, before working memory")
	}
	if slices.ContainsFunc(rows, func(r *KVRow) bool { return r.NeedsFuture }) {
		notes = append(notes, "† knows the future: a yardstick")
	}
	if short := Filter(rows, func(r *KVRow) bool { return r.RejectedRequests > 0 }); len(short) > 0 {
		largest := slices.MaxFunc(short, func(a, b *KVRow) int { return cmp.Compare(a.size(), b.size()) })
		notes = append(notes, "pools up to "+largest.Pool+" leave out requests")
	}
	return notes
}

// KVStepTime says how the rows' steps were timed.
func KVStepTime(rows []*KVRow) string {
	bases := Map(rows, func(r *KVRow) string {
		if r.StepMs == nil {
			return "from the roofline"
		}
		return fmt.Sprintf("fixed at %v ms", *r.StepMs)
	})
	return "step time is " + strings.Join(Unique(bases), " or ")
}

// KVShare is one of the parts that a pool's memory goes to.
type KVShare struct {
	Name string
	Of   func(*KVRow) float64
}

// KVShares add up to the whole pool.
var KVShares = []KVShare{
	{"holds tokens", func(r *KVRow) float64 { return Value(r.TokenShare) }},
	{"reserved for later", func(r *KVRow) float64 { return Value(r.ReservedShare) }},
	{"held, never filled", func(r *KVRow) float64 { return Value(r.WastedShare) }},
	{"empty, requests waiting", func(r *KVRow) float64 { return Value(r.StrandedShare) }},
	{"free, still cached", func(r *KVRow) float64 { return Value(r.CachedShare) }},
	{"empty, not needed", func(r *KVRow) float64 { return Value(r.IdleShare) }},
}
