package sim_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

func TestOperationsBeyondTheirColumnAreNullAndKeepTheirThroughput(t *testing.T) {
	replay := func(kernels int) result.Record {
		steps := "alloc a 1GiB" + strings.Repeat("; compute k ops=1000000000000000000; sync", kernels)
		return simtest.Run(t, "direct", steps, sim.Config{Detail: sim.Detail{Timeline: true}})
	}
	fits, passes := replay(9), replay(100)
	assert.EqualValues(t, 9e18, *fits.Run.TotalOperations)
	assert.EqualValues(t, 9e18, *fits.Timeline[len(fits.Timeline)-1].TotalOperations)
	assert.Empty(t, fits.Run.Warnings)

	assert.Nil(t, passes.Run.TotalOperations)
	assert.InDelta(t, 644_300, *passes.Run.ThroughputGOPS, 100)
	require.Len(t, passes.Run.Warnings, 1)
	assert.Contains(t, passes.Run.Warnings[0], "1e+20 operations are more than total_operations can hold")
	last := passes.Timeline[len(passes.Timeline)-1]
	assert.Nil(t, last.TotalOperations)
	assert.InDelta(t, 644_300, *last.ThroughputGOPS, 100)
}

func TestTheTimeOfManyStreamsAddsUp(t *testing.T) {
	steps := "alloc a 8"
	for stream := range 10 {
		steps += fmt.Sprintf("; compute k time=1000000000s stream=%d", stream)
	}
	assert.InEpsilon(t, 1e13, *onDevice(t, "direct", steps).GPUTimeMs, 1e-9)
}

func TestRecordedWaitsOfAnyLengthOnlyShortenTheGaps(t *testing.T) {
	run := onDevice(t, "direct", "alloc a 8"+strings.Repeat("; wait 1s; sync time=2000000000s", 10))
	assert.Equal(t, 10*us, run.ElapsedNs)
}

func TestATotalThatCannotBeNullEndsTheRunByName(t *testing.T) {
	tiered := device()
	tiered.Capacity, tiered.TotalBytes, tiered.SRAM = 1024*units.TiB, 1024*units.TiB, &hw.SRAM{Capacity: 8, Bandwidth: 1e9}
	spill := func(blocks int) result.Run {
		steps := simtest.Trace(t, strings.Repeat("alloc a 1PiB; free a; ", blocks))
		record, err := sim.Run(t.Context(), sim.Config{Trace: steps, Policy: simtest.Spec(t, "direct"), Hardware: tiered, Spill: sim.SpillDRAM})
		require.NoError(t, err)
		return record.Run
	}
	assert.EqualValues(t, int64(8191)<<50, *spill(8191).BytesSpilled)
	assert.Contains(t, *spill(8192).Error, "bytes_spilled passes")
}
