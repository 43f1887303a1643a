package chrome_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

func TestAChromeTraceReplaysAsItsSnapshotDoes(t *testing.T) {
	open := func(ending string) *trace.Trace {
		opened, err := trace.Open(testenv.Shared(t, "recordings/torch/gpt2_short.profiled."+ending), trace.Options{})
		require.NoError(t, err)
		return opened
	}
	profile, snapshot := open("trace.json.zst"), open("pickle.zst")
	row := simtest.Replay(t, "torch", sim.Config{Trace: profile}).Run
	want := simtest.Replay(t, "torch", sim.Config{Trace: snapshot}).Run
	assert.Equal(t, want.MemoryStats, row.MemoryStats)
	assert.Equal(t, snapshot.Recorded.PeakPoolBytes, profile.Recorded.PeakPoolBytes)

	assert.InEpsilon(t, 70.52, *row.GPUTimeMs, 1e-4, "the sum of the recorded durations")
	for _, field := range []*float64{
		row.CPUTimeMs, row.MemoryBandwidthGBs, row.ComputeEfficiencyPercent, row.WorkgroupUtilizationPercent, row.BufferPoolHitRate,
	} {
		assert.NotNil(t, field)
	}
	assert.InEpsilon(t, int64(profile.Summary.LastTime-profile.Summary.FirstTime), row.ElapsedNs, 0.02)

	verification, err := sim.Verify(t.Context(), sim.Config{Trace: profile})
	require.NoError(t, err)
	assert.Nil(t, verification.FirstDivergence)
	assert.Equal(t, snapshot.Summary.Allocations, verification.MatchingAddresses)
}

func TestPublicChromeTracesReplay(t *testing.T) {
	for _, path := range testenv.SharedGlob(t, "public/chrome-trace/*") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			profile, err := trace.Open(path, trace.Options{})
			require.NoError(t, err)
			assert.NotContains(t, strings.Join(profile.Warnings, " "), "lacks events")
			row := simtest.Replay(t, "torch", sim.Config{Trace: profile}).Run
			assert.Equal(t, result.StatusOK, row.Status)
			assert.Positive(t, *row.TotalOperations)
			if strings.Contains(path, "resnet50") {
				// Six steps of 32 images; ResNet-50 takes 4.09 G multiply-adds forward, and twice that backward.
				assert.InEpsilon(t, 6*32*3*2*4.09e9, *row.TotalOperations, 0.02)
			}
		})
	}
}
