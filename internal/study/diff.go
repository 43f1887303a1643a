package study

import (
	"cmp"
	"math"
	"reflect"

	"github.com/go-json-experiment/json/v1"
)

// Diff is what differs between two sets of runs, A and B.
type Diff struct {
	// Pairs are the runs that both have, in A's order.
	Pairs        []Pair
	OnlyA, OnlyB []*Row
}

// Pair is one policy on one trace, in both sets.
type Pair struct {
	A, B *Row
	// Changes is empty if the runs gave the same row.
	Changes []Change
}

// Change is a column in which two runs differ.
type Change struct {
	Column string `json:"column"`
	A      any    `json:"a"`
	B      any    `json:"b"`
}

// Compare pairs the runs that have the same trace, policy and settings. Of the rest, it pairs those
// that alone have their trace and policy, so that a setting that was edited shows as a change.
func Compare(a, b *Study) Diff {
	type key struct {
		trace, spec, hardware, spill string
		device, limit, capacity      any
		// A KV cache has a pool, and a server with its model and settings.
		pool, server string
	}
	subject := func(r *Row) key {
		k := key{trace: r.Trace, spec: r.Spec}
		if r.KV != nil {
			k.pool = poolName(r.KV)
		}
		return k
	}
	whole := func(r *Row) key {
		k := subject(r)
		k.hardware, k.spill, k.device, k.limit = r.Hardware, r.Settings[Spill].Text, plain(r.Device), plain(r.LimitBytes)
		if k.capacity = cmp.Or(plain(r.CapacityRule), any(r.CapacityBytes)); r.KV != nil {
			server, _ := json.Marshal([]any{r.KV.Model, r.KV.NumBlocks, r.KV.KVSettings}) // plain data, which always encodes
			k.server = string(server)
		}
		return k
	}
	d, twins, taken := Diff{OnlyA: a.Runs, OnlyB: b.Runs}, map[*Row]*Row{}, map[*Row]bool{}
	for _, keyOf := range []func(*Row) key{whole, subject} {
		inB := lone(d.OnlyB, keyOf)
		for k, r := range lone(d.OnlyA, keyOf) {
			if twin := inB[k]; twin != nil {
				twins[r], taken[r], taken[twin] = twin, true, true
			}
		}
		free := func(r *Row) bool { return !taken[r] }
		d.OnlyA, d.OnlyB = Filter(d.OnlyA, free), Filter(d.OnlyB, free)
	}
	for _, r := range a.Runs {
		if twin := twins[r]; twin != nil {
			d.Pairs = append(d.Pairs, Pair{r, twin, changes(r.Stored(), twin.Stored())})
		}
	}
	return d
}

// lone returns the runs whose key no other has.
func lone[K comparable](runs []*Row, key func(*Row) K) map[K]*Row {
	found := map[K]*Row{}
	for _, alike := range GroupBy(runs, key) {
		if len(alike) == 1 {
			found[key(alike[0])] = alike[0]
		}
	}
	return found
}

// plain returns what a pointer points to, or nil. Other values stay as they are.
func plain(value any) any {
	v := reflect.Indirect(reflect.ValueOf(value))
	if !v.IsValid() || v.Kind() == reflect.Slice && v.Len() == 0 {
		return nil
	}
	return v.Interface()
}

// Stored points to the run's row in runs.parquet or, for a KV cache, in kv.parquet.
func (r *Row) Stored() any {
	if r.KV != nil {
		return r.KV
	}
	return r.Run
}

// changes compares two Stored rows of one table.
func changes(a, b any) (found []Change) {
	for _, column := range reflect.VisibleFields(reflect.TypeOf(a).Elem()) {
		if column.Anonymous || column.Name == "RunID" || column.Name == "KV" {
			continue
		}
		of := func(row any) any { return plain(reflect.ValueOf(row).Elem().FieldByIndex(column.Index).Interface()) }
		change := Change{column.Tag.Get("json"), of(a), of(b)}
		// A folder that is older than a column says nothing of it.
		unknown := column.Tag.Get("added") != "" && (change.A == nil || change.B == nil)
		if !unknown && !reflect.DeepEqual(change.A, change.B) {
			found = append(found, change)
		}
	}
	return found
}

// Growth returns B's memory over A's, or NaN unless both completed and were measured alike.
func (p Pair) Growth() float64 {
	if p.A.Failed() || p.B.Failed() || p.A.AtSmallest() != p.B.AtSmallest() || p.A.Repacked != p.B.Repacked {
		return math.NaN()
	}
	return memory(p.B) / memory(p.A)
}

// Shift is how one policy changed, over the pairs in which it completed at least once.
type Shift struct {
	Spec  string `json:"spec"`
	Cases int    `json:"cases"`
	// GeomeanGrowth is nil unless every one of the pairs has a Growth.
	GeomeanGrowth *float64 `json:"geomean_b_over_a"`
}

// Shifts sums up the pairs of replays by policy.
func (d Diff) Shifts() []Shift {
	pairs := Filter(d.Pairs, func(p Pair) bool { return p.A.KV == nil && (p.A.Completed() || p.B.Completed()) })
	return Map(GroupBy(pairs, func(p Pair) string { return p.A.Spec }), func(pairs []Pair) Shift {
		return Shift{pairs[0].A.Spec, len(pairs), finite(Geomean(Map(pairs, Pair.Growth)))}
	})
}
