// Package resulttest makes up results, for the tests of what presents them.
package resulttest

import (
	"crypto/sha256"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"testing"

	"github.com/go-json-experiment/json/v1"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// MiB is the unit of the sizes given to this package.
const MiB = 1 << 20

// Change alters a made-up run.
type Change func(*result.Run)

// Run is a completed run of one second, on the trace "job", whose lower bound is 100 MiB.
// Its options are those of its SPEC.
func Run(spec string, footprint int64, changes ...Change) result.Run {
	name, settings, _ := options.ParseSpec(spec)
	values := map[string]any{}
	for _, s := range settings {
		values[s.Key] = s.Value
		if n, err := strconv.ParseFloat(s.Value, 64); err == nil {
			values[s.Key] = n
		} else if size, err := units.ParseBytes(s.Value); err == nil {
			values[s.Key] = int64(size)
		}
	}
	encoded, _ := json.Marshal(values)
	var r result.Run
	r.Identity = result.Identity{
		Trace: "job", TraceHash: "job", Policy: name, Spec: spec, Options: string(encoded),
		Hardware: "h200", CapacityBytes: 1024 * MiB, TimeBasis: "measured",
	}
	r.Status, r.PeakRequestedBytes, r.PeakPoolBytes = result.StatusOK, 100*MiB, footprint*MiB
	r.InternalFragmentation, r.ExternalFragmentation = new(0.01), new(0.5)
	r.ElapsedNs, r.StallNs = 1e9, 1e6
	r.AllocLatencyP50Ns, r.AllocLatencyP90Ns, r.AllocLatencyP99Ns, r.AllocLatencyMaxNs = new(int64(0)), new(int64(300)), new(int64(5e4)), new(int64(1e6))
	for _, change := range changes {
		change(&r)
	}
	identity, _ := json.Marshal(r.Identity)
	r.RunID = fmt.Sprintf("%x", sha256.Sum256(identity))[:16]
	return r
}

// Baseline marks the recorded allocator.
func Baseline(r *result.Run) { r.Baseline = true }

// Estimate marks an estimate.
func Estimate(r *result.Run) { r.Estimate = true }

// Future marks a policy that needs the future.
func Future(r *result.Run) { r.NeedsFuture = true }

// Moves makes the run move 1 GiB.
func Moves(r *result.Run) { r.MovesData, r.BytesMoved = true, 1024*MiB }

// OOM makes a request of 8 MiB fail, after a peak of 60 MiB.
func OOM(r *result.Run) {
	r.Status, r.OOM, r.FailedRequestBytes, r.PeakRequestedBytes = result.StatusOOM, true, new(int64(8*MiB)), 60*MiB
}

// Computes gives the run throughput and energy.
func Computes(r *result.Run) {
	r.GPUTimeMs, r.ThroughputGOPS, r.EnergyJoules, r.PowerBasis = new(900.0), new(123456.0), new(350.0), new("assumed")
}

// On sets the trace.
func On(trace string) Change { return func(r *result.Run) { r.Trace, r.TraceHash = trace, trace } }

// Seed makes the trace a generated one.
func Seed(seed int64) Change {
	return func(r *result.Run) {
		On(fmt.Sprintf("churn:seed=%d,live=9", seed))(r)
		r.Seed = &seed
	}
}

// Device sets the hardware and its capacity.
func Device(name string, capacity int64) Change {
	return func(r *result.Run) { r.Hardware, r.CapacityBytes = name, capacity*MiB }
}

// Needs makes the run one at the smallest capacity.
func Needs(capacity int64) Change {
	return func(r *result.Run) {
		r.CapacityRule, r.CapacityBytes, r.MinCapacityBytes = new(result.Smallest), capacity*MiB, new(capacity*MiB)
	}
}

// Takes sets the stall, which adds to the second that the run takes.
func Takes(milliseconds int64) Change {
	return func(r *result.Run) { r.StallNs, r.ElapsedNs = milliseconds*1e6, 1e9+milliseconds*1e6 }
}

// Spills gives the device SRAM.
func Spills(size int64) Change {
	return func(r *result.Run) { r.Spill, r.BytesSpilled = new("lru"), new(size*MiB) }
}

// Folder stores the runs, each with a timeline and a map that rise to its peaks.
func Folder(tb testing.TB, dir string, about result.About, runs ...result.Run) string {
	tb.Helper()
	w, err := result.Create(dir)
	require.NoError(tb, err)
	w.About = about
	for _, r := range runs {
		require.NoError(tb, w.Add(record(r)))
	}
	require.NoError(tb, w.Close())
	return dir
}

func record(r result.Run) result.Record {
	const steps = 5
	rec := result.Record{Run: r}
	for i := int64(1); i <= steps; i++ {
		s := result.Sample{
			RunID: r.RunID, Event: 10 * i, TimeNs: r.ElapsedNs / steps * i,
			RequestedBytes: r.PeakRequestedBytes / steps * i, PoolBytes: r.PeakPoolBytes / steps * i,
			InternalFragmentation: r.InternalFragmentation, ExternalFragmentation: r.ExternalFragmentation,
			ThroughputGOPS: r.ThroughputGOPS, PowerWatts: r.EnergyJoules,
		}
		rec.Timeline = append(rec.Timeline, s)
		rec.Layout = append(rec.Layout, result.Cell{
			RunID: r.RunID, StartEvent: s.Event - 10, EndEvent: s.Event, SizeBytes: s.PoolBytes, RequestedBytes: s.RequestedBytes,
		})
	}
	return rec
}

// fill gives every field a value of its own; optional ones are in turn null, zero and neither.
func fill(v reflect.Value, id string, n *int64) {
	*n++
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			// The stored samples are older than a column that was added.
			if tag := v.Type().Field(i).Tag; tag.Get("added") == "" && tag.Get("parquet") != "-" {
				fill(v.Field(i), id, n)
			}
		}
		if field := v.FieldByName("RunID"); field.IsValid() {
			field.SetString(id)
		}
	case reflect.Pointer:
		turn := *n % 5
		if turn > 0 {
			v.Set(reflect.New(v.Type().Elem()))
		}
		if turn > 1 {
			fill(v.Elem(), id, n)
		}
	case reflect.Slice:
		v.Set(reflect.ValueOf([]string{"first", "<second> | µ"}[:*n%3]))
	case reflect.String:
		v.SetString(fmt.Sprint("text ", *n))
	case reflect.Bool:
		v.SetBool(*n%2 == 0)
	case reflect.Int64:
		v.SetInt(*n << 20)
	case reflect.Uint64:
		v.SetUint(math.MaxUint64 - uint64(*n))
	case reflect.Float64:
		v.SetFloat(float64(*n) / 8)
	default:
		panic("no test value for " + v.Type().String())
	}
}

func rowsOf[T any](id string, count int, n *int64) []T {
	rows := make([]T, count)
	for i := range rows {
		fill(reflect.ValueOf(&rows[i]).Elem(), id, n)
	}
	return rows
}

// Records makes records in which every column has a value of its own, for tests of storage.
// The samples of format version 1 hold Records(2, 3).
func Records(count, rows int) []result.Record {
	records := make([]result.Record, count)
	var n int64
	for i := range records {
		id := fmt.Sprint("run", i)
		records[i] = result.Record{
			Run:         rowsOf[result.Run](id, 1, &n)[0],
			Timeline:    rowsOf[result.Sample](id, rows, &n),
			Layout:      rowsOf[result.Cell](id, 4*rows, &n),
			Profiles:    rowsOf[result.Phase](id, 2, &n),
			Allocations: rowsOf[result.Allocation](id, 3, &n),
		}
	}
	return records
}
