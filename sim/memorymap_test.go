package sim_test

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Runs with this many live blocks prefetch, and sort by radix.
func TestManyLiveBlocks(t *testing.T) {
	crowded, err := trace.Generate("churn:live=20000,events=60000,max_size=64KiB")
	require.NoError(t, err)
	for _, info := range policies.List() {
		if info.Name == "puppet" || info.Name == "plan" {
			continue
		}
		record, state, err := sim.RunWithState(t.Context(), sim.Config{Trace: crowded, Policy: simtest.Spec(t, info.Name), Capacity: units.TiB, Check: true})
		require.NoError(t, err)
		require.Nil(t, record.Run.Error, info.Name)
		var blocks []sim.LiveBlock
		var requested units.Bytes
		for _, region := range state.Regions {
			blocks = append(blocks, region.Blocks...)
		}
		for _, b := range blocks {
			requested += b.Requested
		}
		assert.Equal(t, crowded.Summary.PeakRequested, requested, info.Name)
		assert.True(t, slices.IsSortedFunc(blocks, func(a, b sim.LiveBlock) int { return cmp.Compare(a.Address, b.Address) }), info.Name)
	}
}
