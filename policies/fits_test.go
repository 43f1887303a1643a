package policies_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// tinyDevice has pages of 256 B, so that small scripts show every byte of their footprint.
func tinyDevice(capacity units.Bytes) sim.Config {
	profile := *hw.Default()
	profile.PageSize = 256
	return sim.Config{Hardware: &profile, Capacity: capacity}
}

func ownStats(t *testing.T, record result.Record) (stats map[string]float64) {
	t.Helper()
	if text := record.Run.PolicyStats; text != nil {
		require.NoError(t, json.Unmarshal([]byte(*text), &stats))
	}
	return stats
}

func TestFitsChooseTheirHoles(t *testing.T) {
	// The holes, in KiB: 3 at 0, 8 at 4, 2 at 13, 8 at 16, 2 at 25. The top is 28.
	const holes = `alloc a 3KiB; alloc 1 1KiB; alloc b 8KiB; alloc 2 1KiB; alloc c 2KiB; alloc 3 1KiB
		alloc d 8KiB; alloc 4 1KiB; alloc e 2KiB; alloc 5 1KiB; free a; free b; free c; free d; free e
		alloc x 2KiB; alloc large 9KiB`
	for spec, want := range map[string]units.Bytes{"best-fit": 13, "first-fit": 0, "worst-fit": 4, "tlsf": 25} {
		offsets := simtest.Offsets(simtest.Run(t, spec, holes, sim.Config{}))
		assert.Equal(t, want*units.KiB, offsets["x"], spec)
		assert.Equal(t, 28*units.KiB, offsets["large"], spec)
	}
}

func TestSecondLevelBitsSharpenTheFit(t *testing.T) {
	const text = "alloc a 9KiB; alloc 1 1KiB; alloc b 15KiB; alloc 2 1KiB; free a; free b; alloc x 9KiB"
	assert.Zero(t, simtest.Offsets(simtest.Run(t, "tlsf", text, sim.Config{}))["x"])
	assert.Equal(t, 10*units.KiB, simtest.Offsets(simtest.Run(t, "tlsf:second_level_bits=0", text, sim.Config{}))["x"])
}

func TestAlignmentPaddingIsUsedAgain(t *testing.T) {
	offsets := simtest.Offsets(simtest.Run(t, "best-fit", "alloc a 256; alloc b 256 align=8388608; alloc c 1KiB", sim.Config{}))
	assert.Equal(t, map[string]units.Bytes{"a": 0, "b": 8 * units.MiB, "c": 256}, offsets)
}

func TestHeapGrowsInPagesAndTrimsItsTop(t *testing.T) {
	const text = "alloc a 1MiB; alloc b 8MiB; free b; empty_cache"
	for _, spec := range []string{"best-fit", "first-fit", "worst-fit", "tlsf", "blockpool"} {
		row := simtest.Run(t, spec, text, sim.Config{}).Run
		assert.EqualValues(t, [2]int64{10 << 20, 2 << 20}, [2]int64{row.PeakPoolBytes, row.PoolBytes}, spec)

		row = simtest.Run(t, spec+":preallocate=true", text, sim.Config{Capacity: units.GiB, Limit: 65 * units.MiB}).Run
		assert.EqualValues(t, [3]int64{64 << 20, 64 << 20, 1}, [3]int64{row.PeakPoolBytes, row.PoolBytes, row.DriverAllocs}, spec)
	}
}

func TestSpareCapacityChangesNoFootprint(t *testing.T) {
	churn := generated(t, "churn:live=100")
	for _, spec := range append(heapPolicies, "buddy:enable_coalescing=false", "blockpool:mode=paged", "tlsf:defrag=window") {
		peak := simtest.Replay(t, spec, sim.Config{Trace: churn}).Run.PeakPoolBytes
		for _, capacity := range []units.Bytes{units.Bytes(peak), 3*units.Bytes(peak) + 1, units.MaxBytes} {
			row := simtest.Replay(t, spec, sim.Config{Trace: churn, Capacity: capacity}).Run
			assert.Equal(t, result.StatusOK, row.Status, spec)
			assert.Equal(t, peak, row.PeakPoolBytes, "%s in %v", spec, capacity)
		}
	}
}

func TestHeapSpansSeveralRanges(t *testing.T) {
	profile := *hw.Default()
	profile.MaxRegionSize = 11 * units.MiB
	config := sim.Config{Trace: generated(t, "churn:live=100"), Hardware: &profile}
	for _, spec := range append(heapPolicies, "blockpool:mode=paged,block_size=12KiB", "blockpool:block_size=12KiB,defrag=window",
		"best-fit:defrag=compact", "tlsf:defrag=incremental", "buddy:defrag=window") {
		row := simtest.Replay(t, spec, config).Run
		assert.Equal(t, result.StatusOK, row.Status, spec)
		assert.Greater(t, units.Bytes(row.PeakPoolBytes), 3*profile.MaxRegionSize, spec)
	}
	for spec, status := range map[string]result.Status{"tlsf": result.StatusOOM, "blockpool:mode=paged": result.StatusOK} {
		assert.Equal(t, status, simtest.Run(t, spec, "alloc a 12MiB", sim.Config{Hardware: &profile}).Run.Status, spec)
	}
}

func TestHugeRequestsAreOutOfMemory(t *testing.T) {
	for _, spec := range append(heapPolicies, "blockpool:mode=paged", "buddy:auto_defrag=true", "buddy:min_block_size=1024TiB") {
		row := simtest.Run(t, spec, "alloc a 1; alloc b 1152921504606846000 align=768", sim.Config{}).Run
		assert.Equal(t, result.StatusOOM, row.Status, spec)
	}
}
