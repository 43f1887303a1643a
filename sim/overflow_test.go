package sim_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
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
