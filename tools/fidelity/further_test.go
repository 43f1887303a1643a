package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/analysis"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func TestFurtherRecordingsVerify(t *testing.T) {
	checks, files := results(t).Further, 0
	for _, folder := range []string{"batch", "corpus", "diagnosis", "modern", "ranks"} {
		files += len(testenv.SharedGlob(t, "recordings/"+folder+"/*.pickle.zst"))
	}
	assert.Len(t, checks, files)
	for _, c := range checks {
		assertExact(t, c)
	}
}

func TestGraphTreesArePredictedExactly(t *testing.T) {
	predictions := results(t).FurtherPredictions
	require.NotEmpty(t, predictions)
	for _, p := range predictions {
		if strings.HasPrefix(p.Real.Name, "graph_trees") {
			assert.True(t, p.VerdictRight(), p.Real.Name)
			assert.Zero(t, p.PeakError(), p.Real.Name)
		}
	}
}

func TestSafeFigureAllowsForTheOrderOfAddresses(t *testing.T) {
	// The run with 4601 MiB failed at a request for 350 MiB, with 4272 MiB that it could not release.
	const failedWith, needed = 4601 * units.MiB, (4272 + 350) * units.MiB
	config := sim.Config{Trace: open(t, testenv.Shared(t, "recordings/modern/rollout_train.default.pickle.zst")), Policy: simtest.Spec(t, "torch")}
	needs, warnings, err := analysis.Fit(t.Context(), analysis.FitQuestion{Config: config, AnyOrder: true})
	require.NoError(t, err)
	assert.GreaterOrEqual(t, *needs[0].SafeCapacityBytes, needed)
	assert.Contains(t, strings.Join(warnings, "\n"), "order of the driver's addresses")

	config.Limit, config.AddressSeed = failedWith, sim.RecordedAddresses
	assert.True(t, simtest.Replay(t, "torch", config).Run.OOM)
}

// The files in testdata/cases follow PyTorch's source after 2.11, and were made without a GPU.
func TestRulesOfNewerReleases(t *testing.T) {
	for name, want := range map[string]struct {
		spec, warning   string
		peakRequestedMB float64
	}{
		"checkpoint_large":   {"torch", "restores checkpoints", 24},
		"with_address":       {"torch", "at given addresses", 2},
		"custom_pool":        {"torch:expandable_segments:True", "allocators of their own", 54},
		"pool_retry":         {"torch:pool_retry=default_stream", "the allocator's own", 600},
		"unknown_key":        {"torch", "which the model does not know", 4},
		"toggled-expandable": {"torch", "changes to its allocator's settings", 7100},
	} {
		recording := open(t, filepath.Join("testdata", "cases", name+".pickle"))
		saved := filepath.Join(t.TempDir(), "saved.parquet")
		_, err := trace.Save(recording, saved)
		require.NoError(t, err)
		for _, recording := range []*trace.Trace{recording, open(t, saved)} {
			v, err := sim.Verify(t.Context(), sim.Config{Trace: recording, Check: true})
			require.NoError(t, err)
			assertExact(t, Check{Name: name, Verification: v})
			assert.Equal(t, want.spec, v.Run.Spec, name)
			assert.Contains(t, strings.Join(v.Run.Warnings, "\n"), want.warning, name)
			assert.EqualValues(t, want.peakRequestedMB*float64(units.MiB), recording.Summary.PeakRequested, name)
		}
	}
}
