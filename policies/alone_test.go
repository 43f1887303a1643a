package policies_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

var heapPolicies = []string{"best-fit", "first-fit", "worst-fit", "tlsf", "buddy", "blockpool"}

// startAlone starts a policy that never moves data, with a driver and no simulator.
func startAlone(tb testing.TB, spec string, profile *hw.Profile, capacity units.Bytes) policies.Policy {
	tb.Helper()
	device, err := sim.NewDevice(sim.Config{Policy: simtest.Spec(tb, spec), Hardware: profile, Capacity: capacity})
	require.NoError(tb, err)
	return device.Policy()
}

// bareStep is an allocation, or a free if its size is 0.
type bareStep struct {
	size units.Bytes
	slot trace.Slot
}

// bareSteps returns a trace's allocations and frees, and then a free of each block that is left.
func bareSteps(tb testing.TB, t *trace.Trace) (steps []bareStep) {
	tb.Helper()
	var live []bool
	for batch, err := range t.Batches() {
		require.NoError(tb, err)
		for _, e := range batch.Events {
			if e.Op == trace.Alloc || e.Op == trace.Free || e.Op == trace.FreeComplete {
				live = append(live, make([]bool, max(int(e.Slot)+1-len(live), 0))...)
				if live[e.Slot] = e.Op == trace.Alloc; e.Op != trace.Alloc {
					e.Size = 0
				}
				steps = append(steps, bareStep{e.Size, e.Slot})
			}
		}
	}
	for slot := range live {
		if live[slot] {
			steps = append(steps, bareStep{slot: trace.Slot(slot)})
		}
	}
	return steps
}

func replayAlone(tb testing.TB, policy policies.Policy, steps []bareStep) {
	for _, s := range steps {
		if s.size == 0 {
			policy.Free(policies.Block{Slot: s.slot})
		} else if _, err := policy.Alloc(policies.Request{Size: s.size, Alignment: 256, Slot: s.slot}); err != nil {
			tb.Fatal(err)
		}
	}
}

// steadyAllocations counts the heap allocations of two replays that follow a first. It reads the
// memory profile, since testing.AllocsPerRun also counts those of every other goroutine.
func steadyAllocations(tb testing.TB, policy policies.Policy, steps []bareStep) int64 {
	replayAlone(tb, policy, steps)
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	runtime.MemProfileRate = 1
	before := allocationsUnder("replayAlone")
	replayAlone(tb, policy, steps)
	replayAlone(tb, policy, steps)
	return allocationsUnder("replayAlone") - before
}

// allocationsUnder returns the profiled allocations so far that have a function in their stack.
func allocationsUnder(function string) (count int64) {
	runtime.GC() // brings the profile up to date
	var records []runtime.MemProfileRecord
	n, complete := runtime.MemProfile(records, true)
	for !complete {
		records = make([]runtime.MemProfileRecord, 2*n)
		n, complete = runtime.MemProfile(records, true)
	}
	for _, record := range records[:n] {
		for frames, more := runtime.CallersFrames(record.Stack()), true; more; {
			var frame runtime.Frame
			if frame, more = frames.Next(); strings.HasSuffix(frame.Function, "."+function) {
				count += record.AllocObjects
			}
		}
	}
	return count
}

func generated(tb testing.TB, spec string) *trace.Trace {
	tb.Helper()
	t, err := trace.Generate(spec)
	require.NoError(tb, err)
	return t
}

func TestHeapPoliciesAllocateNothingPerEvent(t *testing.T) {
	steps := bareSteps(t, generated(t, "churn:live=200"))
	for _, spec := range append(heapPolicies, "blockpool:mode=paged") {
		policy := startAlone(t, spec, hw.Default(), units.TiB)
		require.Zero(t, steadyAllocations(t, policy, steps), spec)
	}
	assert.Positive(t, steadyAllocations(t, startAlone(t, "direct", hw.Default(), units.TiB), steps), "every region is allocated")
}

// BenchmarkHeapPolicies times each policy alone.
func BenchmarkHeapPolicies(b *testing.B) {
	run := func(name string, load func(*testing.B) *trace.Trace) {
		b.Run(name, func(b *testing.B) {
			steps := bareSteps(b, load(b))
			for _, spec := range heapPolicies {
				b.Run(spec, func(b *testing.B) {
					policy := startAlone(b, spec, hw.Default(), units.TiB)
					for b.Loop() {
						replayAlone(b, policy, steps)
					}
					b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(steps)), "ns/event")
				})
			}
		})
	}
	run("gpt2", func(b *testing.B) *trace.Trace { return openDefaultRecording(b, "gpt2_train") })
	for _, live := range []int{10_000, 100_000} {
		run(fmt.Sprint("churn", live), func(b *testing.B) *trace.Trace {
			return generated(b, fmt.Sprintf("churn:live=%d,events=2000000", live))
		})
	}
}
