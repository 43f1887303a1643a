package policies_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

func TestBufferPoolReusesOnlyTheExactSizeNewestFirst(t *testing.T) {
	record := simtest.Run(t, "bufferpool", "alloc a 1000; alloc b 1000; free a; free b; alloc c 999; alloc d 1000", sim.Config{})
	offsets := simtest.Offsets(record)
	assert.Equal(t, offsets["b"], offsets["d"])
	assert.EqualValues(t, 3, record.Run.DriverAllocs)
	assert.InDelta(t, 25, *record.Run.BufferPoolHitRate, 1e-9)
}

func TestBufferPoolTrimsIdleBuffersOnAMiss(t *testing.T) {
	const steps = "alloc old 2MiB; alloc new 4MiB; free old; wait 20ms; free new; wait 1ms; alloc c 8MiB"
	assert.EqualValues(t, 14*units.MiB, simtest.Run(t, "bufferpool", steps, sim.Config{}).Run.PoolBytes)
	assert.EqualValues(t, 12*units.MiB, simtest.Run(t, "bufferpool:idle_timeout=10ms", steps, sim.Config{}).Run.PoolBytes)
}

func TestBufferPoolGivesUpItsCacheBeforeItFails(t *testing.T) {
	run := simtest.Run(t, "bufferpool", "alloc a 6MiB; free a; alloc b 4MiB", sim.Config{Capacity: 8 * units.MiB}).Run
	assert.Equal(t, result.StatusOK, run.Status)
	assert.EqualValues(t, 1, run.NumAllocRetries)
}
