package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/script"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

var measureOnce = sync.OnceValues(func() (*Results, error) {
	return Measure(context.Background(), testenv.Root(), testenv.Root("..", "shared"))
})

func results(t *testing.T) *Results {
	t.Helper()
	testenv.Shared(t, "recordings")
	r, err := measureOnce()
	require.NoError(t, err)
	return r
}

func assertExact(t *testing.T, c Check) {
	t.Helper()
	assert.Positive(t, c.Allocations, c.Name)
	assert.Equal(t, c.Allocations, c.MatchingAddresses, c.Name)
	assert.Nil(t, c.FirstDivergence, c.Name)
	assert.Empty(t, c.Differences, c.Name)
}

func open(t *testing.T, path string) *trace.Trace {
	t.Helper()
	opened, err := trace.Open(path, trace.Options{})
	require.NoError(t, err)
	return opened
}

func TestRecordingsVerify(t *testing.T) {
	r := results(t)
	assert.Len(t, r.Torch, len(testenv.SharedGlob(t, "recordings/torch/*.pickle.zst")))
	for _, c := range slices.Concat(r.Torch, r.JAX) {
		assertExact(t, c)
		midRun := strings.Contains(c.Name, "late") || strings.Contains(c.Name, "ring") || strings.Contains(c.Name, "wrapped")
		assert.Equal(t, !midRun, c.Compared, c.Name)
	}
}

// The files in testdata are from tools/record/stress.py, on an H200 with PyTorch 2.11.0.
func TestStressRecordingsVerify(t *testing.T) {
	runs, err := LoadTorch("testdata")
	require.NoError(t, err)
	checks, err := VerifyTorch(t.Context(), runs)
	require.NoError(t, err)
	for _, c := range checks {
		assertExact(t, c)
	}
	assertVerifiedWithoutLimit(t, runs)
}

func TestRecordingsVerifyWithoutTheirLimit(t *testing.T) {
	var runs []*TorchRun
	for _, p := range results(t).Predictions {
		runs = append(runs, p.Real)
	}
	assertVerifiedWithoutLimit(t, runs)
}

func assertVerifiedWithoutLimit(t *testing.T, runs []*TorchRun) {
	t.Helper()
	for _, run := range runs {
		recorded := run.Trace.Recorded
		if run.Limit == 0 {
			assert.Zero(t, recorded.Limit, run.Name)
			continue
		}
		v, err := sim.Verify(t.Context(), sim.Config{Trace: run.Trace})
		require.NoError(t, err)
		assertExact(t, Check{Name: run.Name, Verification: v})
		if run.Stats["num_ooms"] > 0 || recorded.Limit > 0 {
			assert.Zero(t, recorded.Capacity, run.Name)
			assert.True(t, recorded.Limit > 0 && recorded.Limit <= run.Limit && run.Limit < recorded.LimitBelow,
				"%s: %d is not in [%d, %d)", run.Name, run.Limit, recorded.Limit, recorded.LimitBelow)
		}
	}
}

// A check that cannot fail proves nothing.
func TestWrongSettingsDiverge(t *testing.T) {
	recording := open(t, testenv.Root("scenarios", "traces", "churn.default.pickle.zst"))
	for _, spec := range []string{
		"torch:tie_break=age", "torch:max_split_size_mb:128", "torch:roundup_power2_divisions:4", "torch:expandable_segments:True",
		"torch:large_segment_size_mb:22", "torch-npu", "best-fit",
	} {
		v, err := sim.Verify(t.Context(), sim.Config{Trace: recording, Policy: simtest.Spec(t, spec)})
		require.NoError(t, err)
		assert.Less(t, v.MatchingAddresses, v.Allocations, spec)
		require.NotNil(t, v.FirstDivergence, spec)
		assert.NotEmpty(t, v.FirstDivergence.Context, spec)
	}
}

func TestCapacityThatShrankCountsAsUnknown(t *testing.T) {
	recorded := trace.Recorded{Policies: []string{"torch"}, Addresses: true, Segments: true, Capacity: 100 * units.MiB}
	recording, err := script.Parse(trace.Header{Recorded: recorded}, `
		segment_alloc 200MiB address=0x10000000; alloc a 200MiB address=0x10000000; free a
		segment_free 200MiB address=0x10000000; alloc b 300MiB failed`)
	require.NoError(t, err)
	v, err := sim.Verify(t.Context(), sim.Config{Trace: recording})
	require.NoError(t, err)
	assertExact(t, Check{Verification: v})
	assert.Contains(t, strings.Join(v.Run.Warnings, "\n"), "does not explain all of it")

	v, err = sim.Verify(t.Context(), sim.Config{Trace: recording, Capacity: recorded.Capacity})
	require.NoError(t, err)
	assert.NotNil(t, v.FirstDivergence, "a capacity that the user gives is never set aside")
}

func TestLimitThatWasRoundedDown(t *testing.T) {
	recorded := trace.Recorded{Policies: []string{"torch"}, Addresses: true, Segments: true, PeakPoolBytes: 200 * units.MiB}
	recording, err := script.Parse(trace.Header{Recorded: recorded}, `
		segment_alloc 100MiB address=0x10000000; alloc a 100MiB address=0x10000000; free a
		segment_free 100MiB address=0x10000000; segment_alloc 200MiB address=0x10000000; alloc b 200MiB address=0x10000000`)
	require.NoError(t, err)
	v, err := sim.Verify(t.Context(), sim.Config{Trace: recording, Limit: 300 * units.MiB})
	require.NoError(t, err)
	assertExact(t, Check{Verification: v})
	assert.Contains(t, strings.Join(v.Run.Warnings, "\n"), "one byte lower")

	v, err = sim.Verify(t.Context(), sim.Config{Trace: recording, Limit: 300*units.MiB + 1})
	require.NoError(t, err)
	assert.NotNil(t, v.FirstDivergence)
}

func TestPredictionsHold(t *testing.T) {
	predictions := results(t).Predictions
	require.GreaterOrEqual(t, len(predictions), 50)
	for _, p := range predictions {
		assert.True(t, p.VerdictRight(), p.Real.Name)
		assert.LessOrEqual(t, p.PeakError(), 0.01, p.Real.Name)
	}
	mean, _ := PeakErrors(predictions)
	assert.LessOrEqual(t, mean, 0.001)
}

func TestPublicSnapshots(t *testing.T) {
	checks := results(t).Public
	require.NotEmpty(t, checks)
	for _, c := range checks {
		assertExact(t, c.Check)
		assert.Equal(t, c.Expected, c.Found, c.Name)
		assert.Equal(t, strings.HasPrefix(c.Name, "snapshot_"), c.Run.Policy == "torch-npu", c.Name)
	}
}

func TestPublicSnapshotsWithoutHistoryOpen(t *testing.T) {
	for _, name := range []string{"docubox-no-trace", "flexgen-1.3b-one-entry", "flexgen-oom-state", "sketchkv-one-entry"} {
		opened := open(t, testenv.Shared(t, "public/pytorch-snapshot/"+name+".pickle"))
		assert.Zero(t, opened.Summary.Allocations, name)
		assert.NotEmpty(t, opened.Start.Segments, name)
		assert.Equal(t, "torch", opened.Recorded.Policies[0], name)
	}
}

func TestSyntheticSnapshotReplaysFromEmpty(t *testing.T) {
	mosaic := open(t, testenv.Shared(t, "public/pytorch-snapshot/mosaic-output.pickle"))
	assert.False(t, mosaic.Start.MidRun())
	run := simtest.Replay(t, "torch", sim.Config{Trace: mosaic}).Run
	assert.EqualValues(t, 520, run.NumAllocs)
	assert.Contains(t, strings.Join(run.Warnings, "\n"), "replayed from empty")
	_, err := sim.Verify(t.Context(), sim.Config{Trace: mosaic})
	assert.ErrorContains(t, err, "outside the segments")
}

func TestChromeTraceAndSnapshotAgree(t *testing.T) {
	peak := func(ending string) int64 {
		opened := open(t, testenv.Shared(t, "recordings/torch/gpt2_short.profiled"+ending))
		return simtest.Replay(t, "torch", sim.Config{Trace: opened}).Run.PeakPoolBytes
	}
	assert.Equal(t, peak(".pickle.zst"), peak(".trace.json.zst"))
}

func TestReplayTakesTheRecordedTime(t *testing.T) {
	timings := results(t).Timings
	assert.Len(t, timings, len(testenv.SharedGlob(t, "recordings/torch/churn.*.pickle.zst")))
	for _, timing := range timings {
		assert.InEpsilon(t, float64(timing.Recorded), float64(timing.Replayed), 0.02, timing.Name)
	}
}

func TestPageIsCurrent(t *testing.T) {
	page, err := os.ReadFile(testenv.Root(filepath.FromSlash("docs/fidelity.md")))
	require.NoError(t, err)
	require.Len(t, tablePlace.FindAll(page, -1), len(results(t).Tables())+3)
	assert.Equal(t, Fill(string(page), results(t).Tables()), string(page), "run: go run ./tools/fidelity DIR")
}
