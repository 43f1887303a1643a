package policies_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

func TestBlockPoolStatistics(t *testing.T) {
	const text = `alloc a 100KiB; reserve r 192KiB; reserve s 1; reserve u 128KiB; alloc b 64KiB
		claim r; release s; free a`
	for _, mode := range []string{"contiguous", "paged"} {
		row := simtest.Run(t, "blockpool:initial_blocks=10,max_blocks=20,mode="+mode, text, sim.Config{}).Run
		assert.Equal(t, []int64{10, 4, 4, 2, 6, 6, 2}, []int64{
			*row.TotalBlocks, *row.FreeBlocks, *row.AllocatedBlocks, *row.ReservedBlocks,
			*row.PeakAllocated, *row.TotalAllocations, *row.TotalDeallocations,
		}, mode)
		assert.InDelta(t, 0.4, *row.Utilization, 1e-12, mode)
		assert.Equal(t, []int64{2 << 16, 6 << 16, 20 << 16, 20 << 16},
			[]int64{*row.BytesReserved, *row.PeakBytesReserved, *row.BytesReservableLimit, *row.BytesLimit}, mode)
	}
}

func TestBlockPoolSize(t *testing.T) {
	const (
		three     = "alloc a 1KiB; alloc b 1KiB; alloc c 1KiB"
		scattered = three + "; alloc d 1KiB; free a; free c; alloc e 2KiB"
	)
	for _, c := range []struct {
		options, text string
		status        result.Status
		total         int64
	}{
		{"initial_blocks=0", three, result.StatusOK, 3},
		{"initial_blocks=5", three, result.StatusOK, 5},
		{"max_blocks=2", three, result.StatusOOM, 2},
		{"max_blocks=2", "reserve r 2KiB; alloc a 1", result.StatusOOM, 2},
		{"initial_blocks=2,allow_growth=false", three, result.StatusOOM, 2},
		{"initial_blocks=4,allow_growth=false", three + "; empty_cache", result.StatusOK, 4},
		{"max_blocks=7,preallocate=true", three + "; empty_cache", result.StatusOK, 7},
		{"initial_blocks=5", three + "; free a; free c; empty_cache", result.StatusOK, 2},
		{"auto_shrink=false", three + "; free c", result.StatusOK, 3},
		{"auto_shrink=true", three + "; free c", result.StatusOK, 2},
		{"mode=contiguous", scattered, result.StatusOK, 6},
		{"mode=paged", scattered, result.StatusOK, 4},
		{"max_blocks=4", scattered, result.StatusOOM, 4},
		{"max_blocks=4,defrag=window", scattered, result.StatusOK, 4},
		{"initial_blocks=4,allow_growth=false,defrag=compact", scattered, result.StatusOK, 4},
	} {
		row := simtest.Run(t, "blockpool:block_size=1KiB,"+c.options, c.text, sim.Config{}).Run
		assert.Equal(t, c.status, row.Status, "%s: %s", c.options, c.text)
		assert.Equal(t, c.total, *row.TotalBlocks, "%s: %s", c.options, c.text)
	}
}

func TestBlockPoolTakesTheLowestFreeBlocks(t *testing.T) {
	const text = "alloc a 1; reserve b 1; alloc c 7KiB; alloc d 1; free a; free c; alloc e 4KiB"
	for mode, block := range map[string]units.Bytes{"contiguous": 2, "paged": 0} {
		offsets := simtest.Offsets(simtest.Run(t, "blockpool:block_size=3KiB,mode="+mode, text, sim.Config{}))
		assert.Equal(t, map[string]units.Bytes{"a": 0, "b": 3 << 10, "c": 6 << 10, "d": 15 << 10, "e": block * 3 << 10}, offsets, mode)
	}
}

func TestBlockPoolRefusesWhatTheDeviceCannotHold(t *testing.T) {
	config := sim.Config{Trace: simtest.Trace(t, "alloc a 1"), Capacity: 2 * units.MiB}
	assert.Equal(t, result.StatusOOM, simtest.Replay(t, "blockpool:initial_blocks=33", config).Run.Status)

	config.Policy = simtest.Spec(t, "blockpool:block_size=1000")
	record, err := sim.Run(t.Context(), config)
	require.NoError(t, err)
	assert.Contains(t, *record.Run.Error, "block_size 1000 is not a multiple of the device's alignment, 256")
}
