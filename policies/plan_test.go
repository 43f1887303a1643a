package policies_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

// An online policy puts b above a, and then c fits in neither the hole nor a pool of 6 MiB.
const needsForesight = "alloc a 2MiB; alloc b 2MiB; free a; alloc c 4MiB"

func TestPlanUsesItsForesight(t *testing.T) {
	for _, capacity := range []units.Bytes{6 * units.MiB, 80 * units.GiB} {
		run := simtest.Run(t, "plan", needsForesight, sim.Config{Capacity: capacity}).Run
		assert.False(t, run.OOM)
		assert.True(t, run.NeedsFuture)
		assert.EqualValues(t, 6*units.MiB, run.PeakPoolBytes)
		assert.JSONEq(t, `{"height_bytes": 6291456, "lower_bound_bytes": 6291456}`, *run.PolicyStats)
	}
	assert.True(t, simtest.Run(t, "tlsf", needsForesight, sim.Config{Capacity: 6 * units.MiB}).Run.OOM)
}

func TestPlanStepsBuyALowerPlan(t *testing.T) {
	var steps strings.Builder
	for i := range 60 {
		fmt.Fprintf(&steps, "alloc b%d %dMiB\n", i, 2+2*(i*i%11))
		if i >= 5 {
			fmt.Fprintf(&steps, "free b%d\n", i-5)
		}
	}
	first, better := simtest.Run(t, "plan:steps=1", steps.String(), sim.Config{}), simtest.Run(t, "plan", steps.String(), sim.Config{})
	assert.Less(t, better.Run.PeakPoolBytes, first.Run.PeakPoolBytes)
}

func TestPlanFailsOnlyTheRequestThatCannotFit(t *testing.T) {
	const steps = "alloc a 2MiB; alloc huge 8MiB; alloc b 2MiB; free a; alloc c 4MiB"
	run := simtest.Run(t, "plan", steps, sim.Config{Capacity: 6 * units.MiB, KeepGoing: true}).Run
	require.True(t, run.OOM)
	assert.EqualValues(t, 8*units.MiB, *run.FailedRequestBytes)
	assert.EqualValues(t, 3, run.NumAllocs)
}

func TestPlanPaysForOneAllocation(t *testing.T) {
	const steps = "alloc a 1; alloc b 9MiB; free b; alloc c 1; empty_cache"
	run := simtest.Run(t, "plan", steps, sim.Config{}).Run
	assert.EqualValues(t, 10*units.MiB, run.PeakPoolBytes)
	assert.Equal(t, [2]int64{1, 0}, [2]int64{run.DriverAllocs, run.DriverFrees})
	assert.EqualValues(t, 64*units.MiB, simtest.Run(t, "plan:preallocate=true", steps, sim.Config{Capacity: 64 * units.MiB}).Run.PoolBytes)
}

func TestPlanServesOddAlignments(t *testing.T) {
	assert.EqualValues(t, 3, simtest.Run(t, "plan", "alloc a 100; alloc b 100 align=3000; alloc c 100 align=4096", sim.Config{}).Run.NumAllocs)
}

func TestPlanKeepsBlocksWithinRanges(t *testing.T) {
	device := *hw.Default()
	device.MaxRegionSize = 8 * units.MiB
	run := simtest.Run(t, "plan", "alloc a 6MiB; alloc b 6MiB; alloc c 2MiB; alloc d 9MiB", sim.Config{Hardware: &device}).Run
	assert.EqualValues(t, "rejected", run.Status)
	assert.EqualValues(t, 3, run.NumAllocs)
	assert.EqualValues(t, 14*units.MiB, run.PeakPoolBytes)
}

func TestPlanSpillsOnlyWhatHasNoPlace(t *testing.T) {
	npu, err := hw.Load("ethos-u65")
	require.NoError(t, err)
	run := simtest.Run(t, "plan", "alloc a 192KiB; alloc b 128KiB", sim.Config{Hardware: npu, Capacity: 256 * units.KiB}).Run
	assert.EqualValues(t, 128*units.KiB, *run.BytesSpilled)
}
