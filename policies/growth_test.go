package policies_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

func TestGrowthOnGPT2CostsAtMostTwiceThatOfExpandableSegments(t *testing.T) {
	config := sim.Config{Trace: openDefaultRecording(t, "gpt2_train")}
	yardstick := simtest.Replay(t, "torch:expandable_segments:True", config).Run.StallNs
	for _, spec := range slices.Concat(heapPolicies, []string{"blockpool:mode=paged", "slab", "stitch", "plan:steps=1"}) {
		row := simtest.Replay(t, spec, config).Run
		assert.Equal(t, result.StatusOK, row.Status, spec)
		assert.LessOrEqual(t, row.StallNs, 2*yardstick, spec)
		assert.Equal(t, row.NeedsFuture, row.DriverAllocs == 1, spec)
	}
	// It reuses nothing, so this is the cost of filling the whole device.
	assert.LessOrEqual(t, simtest.Replay(t, "arena", config).Run.StallNs, 2*yardstick)
}

func TestAStepTradesMemoryForDriverCalls(t *testing.T) {
	const steps = "alloc a 4MiB; alloc b 4MiB; alloc c 4MiB; alloc d 4MiB"
	for _, name := range slices.Concat(heapPolicies, []string{"arena"}) {
		for step, want := range map[string][2]int64{"0": {16 << 20, 4}, "11MiB": {24 << 20, 2}} {
			row := simtest.Run(t, name+":grow_step="+step, steps, sim.Config{}).Run
			assert.Equal(t, want, [2]int64{row.PeakPoolBytes, row.DriverAllocs}, row.Spec)
		}
		_, err := policies.Parse(name + ":grow_step=1GiB,preallocate=true")
		assert.ErrorContains(t, err, "grow_step has no effect", name)
	}
}

func TestAStepNeedsNoMoreCapacity(t *testing.T) {
	churn := generated(t, "churn:live=100")
	for _, name := range heapPolicies {
		least := units.Bytes(simtest.Replay(t, name, sim.Config{Trace: churn}).Run.PeakPoolBytes)
		for _, step := range []string{"14MiB", "1TiB"} {
			for _, config := range []sim.Config{{Trace: churn, Capacity: least}, {Trace: churn, Limit: least}} {
				assert.Equal(t, result.StatusOK, simtest.Replay(t, name+":grow_step="+step, config).Run.Status, name)
			}
		}
	}
	row := simtest.Run(t, "stitch:fallback=[tlsf:grow_step=1GiB]", "alloc a 2MiB; alloc b 30MiB", sim.Config{Capacity: 32 * units.MiB}).Run
	assert.Equal(t, result.StatusOK, row.Status)
}

func TestAPoolOfTooManyPiecesIsRefused(t *testing.T) {
	tiny := tinyDevice(4 * units.TiB)
	tiny.Hardware.MaxRegionSize = 4 * units.KiB
	vast := sim.Config{Capacity: units.MaxBytes}
	for _, c := range []struct {
		spec, size, cause string
		config            sim.Config
	}{
		{"best-fit:preallocate=true", "1", "max_region_size", tiny},
		{"arena:preallocate=true", "1", "max_region_size", tiny},
		{"blockpool:block_size=4KiB,initial_blocks=1000000000", "1", "max_region_size", tiny},
		{"blockpool:block_size=4KiB,mode=paged", "1TiB", "max_region_size", tiny},
		{"cuda-async", "262144TiB", "pages", vast},
		{"stitch", "262144TiB", "grow_step", vast},
	} {
		c.config.Trace, c.config.Policy = simtest.Trace(t, "alloc a "+c.size), simtest.Spec(t, c.spec)
		record, err := sim.Run(t.Context(), c.config)
		require.NoError(t, err)
		require.Equal(t, result.StatusError, record.Run.Status, c.spec)
		assert.Regexp(t, c.cause+".* can be simulated", *record.Run.Error, c.spec)
	}
	assert.Equal(t, result.StatusOK, simtest.Run(t, "best-fit:grow_step=1TiB", "alloc a 1", tiny).Run.Status)
}

func TestALiveBlockKeepsItsWholeHandle(t *testing.T) {
	row := simtest.Run(t, "best-fit", "alloc a 10MiB; alloc b 10MiB; free a; free b; alloc c 1; empty_cache", sim.Config{}).Run
	assert.EqualValues(t, 10*units.MiB, row.PoolBytes)
}
