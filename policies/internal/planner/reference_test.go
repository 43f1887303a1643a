package planner

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

const (
	minimallocSets = "public/minimalloc/[A-K].*.csv"
	ideallocSets   = "public/idealloc/*.csv*"
)

var trainingRecordings = []string{
	"recordings/torch/*_train.default.pickle.zst",
	"recordings/torch/llama_*.default.pickle.zst",
	"recordings/jax/train.growth.xplane.pb.zst",
}

// eachFile reads the reference files that match the patterns.
func eachFile(tb testing.TB, patterns []string, visit func(name string, buffers []Buffer)) {
	tb.Helper()
	for _, pattern := range patterns {
		for _, path := range testenv.SharedGlob(tb, pattern) {
			tr, err := trace.Open(path, trace.Options{})
			require.NoError(tb, err)
			buffers, err := FromTrace(tr, 0)
			require.NoError(tb, err)
			name, _, _ := strings.Cut(filepath.Base(path), ".")
			visit(name, buffers)
		}
	}
}

func percentAboveBound(plan *Solution) float64 {
	return 100 * float64(plan.Height-plan.LowerBound) / float64(plan.LowerBound)
}

func TestPacksMinimallocSetsForwardsAndBackwards(t *testing.T) {
	eachFile(t, []string{minimallocSets}, func(name string, buffers []Buffer) {
		mirrored := slices.Clone(buffers)
		for i, b := range buffers {
			mirrored[i].Lower, mirrored[i].Upper = -b.Upper, -b.Lower
		}
		for _, variant := range [][]Buffer{buffers, mirrored} {
			plan := solve(t, variant, Options{Capacity: units.MiB})
			assert.True(t, plan.Status.Fits(), "%s is %s", name, plan.Status)
			assert.LessOrEqual(t, plan.Height, units.MiB, name)
		}
	})
}

// The first plan gives way only to a lower one, so the least budget is the hardest test.
func TestFirstPlansOfLargeProblemsAreWithinOnePercent(t *testing.T) {
	eachFile(t, append([]string{ideallocSets}, trainingRecordings...), func(name string, buffers []Buffer) {
		assert.Less(t, percentAboveBound(solve(t, buffers, Options{Steps: 1})), 1.0, name)
	})
}

func benchmarkSolve(b *testing.B, name string, buffers []Buffer, options Options) {
	b.Run(name, func(b *testing.B) {
		var plan *Solution
		for b.Loop() {
			plan = solve(b, buffers, options)
		}
		b.ReportMetric(float64(len(buffers)), "buffers")
		b.ReportMetric(float64(plan.Height), "height")
		b.ReportMetric(percentAboveBound(plan), "%above")
		b.ReportMetric(float64(plan.Steps)/1e6, "Msteps")
	})
}

func BenchmarkCapacity(b *testing.B) {
	eachFile(b, []string{minimallocSets}, func(name string, buffers []Buffer) {
		benchmarkSolve(b, name, buffers, Options{Capacity: units.MiB})
	})
}

func BenchmarkLowest(b *testing.B) {
	eachFile(b, append([]string{ideallocSets}, trainingRecordings...), func(name string, buffers []Buffer) {
		benchmarkSolve(b, name, buffers, Options{})
	})
}

func BenchmarkMillion(b *testing.B) {
	for _, live := range []int{100, 10_000} {
		benchmarkSolve(b, fmt.Sprint("live=", live), churn(1_000_000, live), Options{})
	}
}
