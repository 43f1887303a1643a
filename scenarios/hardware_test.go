package scenarios_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/scenarios"
	"github.com/allocsim/allocsim/sim/result"
)

func TestLessSRAMSpillsMoreRunsSlowerAndTakesMoreEnergy(t *testing.T) {
	runs, err := scenarios.Run(t.Context(), "edge-npu.toml", scenarios.Options{})
	require.NoError(t, err)
	last := map[string]result.Run{}
	for _, run := range runs {
		require.Equal(t, result.StatusOK, run.Status)
		if smaller, ok := last[*run.Spill]; ok {
			require.Less(t, smaller.CapacityBytes, run.CapacityBytes)
			assert.Greater(t, *smaller.BytesSpilled, *run.BytesSpilled, *run.Spill)
			assert.Less(t, *smaller.ThroughputGOPS, *run.ThroughputGOPS, *run.Spill)
			assert.Greater(t, *smaller.EnergyJoules, *run.EnergyJoules, *run.Spill)
		}
		last[*run.Spill] = run
	}
	require.Len(t, last, 4)
	for _, largest := range last {
		assert.Zero(t, *largest.BytesSpilled, "the sweep reaches a size that is enough")
	}
}

func TestFasterDevicesFinishTheSameWorkSooner(t *testing.T) {
	runs, err := scenarios.Run(t.Context(), "devices.toml", scenarios.Options{})
	require.NoError(t, err)
	elapsed := map[string]int64{}
	for _, run := range runs {
		require.Equal(t, result.StatusOK, run.Status)
		assert.Equal(t, runs[0].TotalOperations, run.TotalOperations)
		assert.Positive(t, *run.EnergyJoules)
		elapsed[run.Policy+" "+run.Hardware] = run.ElapsedNs
	}
	var ranking []int64
	for _, device := range []string{"h200", "h100", "a100-80gb", "a100-40gb", "rtx4090", "l4"} {
		ranking = append(ranking, elapsed["tlsf "+device])
		assert.Greater(t, elapsed["direct "+device], elapsed["tlsf "+device])
	}
	assert.IsIncreasing(t, ranking)
}
