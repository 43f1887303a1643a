package policies_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

var frameworkPools = []string{"bfc", "bfc:preallocate=false", "rmm-pool"}

func TestBFCAndRMMPoolAllocateNothingPerEvent(t *testing.T) {
	steps := bareSteps(t, generated(t, "churn:live=200"))
	for _, spec := range frameworkPools {
		policy := startAlone(t, spec, hw.Default(), units.TiB)
		require.Zero(t, steadyAllocations(t, policy, steps), spec)
	}
}

// BenchmarkBFCAndRMMPool times whole replays, beside tlsf's.
func BenchmarkBFCAndRMMPool(b *testing.B) {
	run := func(name string, t *trace.Trace) {
		for _, spec := range append([]string{"tlsf"}, frameworkPools...) {
			b.Run(name+"/"+spec, func(b *testing.B) {
				config := sim.Config{Trace: t, Policy: simtest.Spec(b, spec), Capacity: 16 * units.TiB}
				for b.Loop() {
					record, err := sim.Run(b.Context(), config)
					require.NoError(b, err)
					require.Nil(b, record.Run.Error)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(int64(b.N)*t.Summary.Events), "ns/event")
			})
		}
	}
	run("gpt2", openDefaultRecording(b, "gpt2_train"))
	for _, live := range []int{10_000, 100_000} {
		run(fmt.Sprint("churn", live), generated(b, fmt.Sprintf("churn:live=%d,events=2000000", live)))
	}
}
