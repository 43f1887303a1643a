package policies_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

func TestArenaReusesNothingUntilItIsEmpty(t *testing.T) {
	record := simtest.Run(t, "arena", "alloc a 100; alloc b 256; free b; alloc c 256; free a; free c; alloc d 256", sim.Config{})
	assert.Equal(t, map[string]units.Bytes{"a": 0, "b": 256, "c": 512, "d": 0}, simtest.Offsets(record))
	assert.JSONEq(t, `{"resets": 1}`, *record.Run.PolicyStats)
}

func TestArenaReturnsItsTopOnEmptyCache(t *testing.T) {
	const steps = "alloc a 1MiB; alloc b 8MiB; free a; free b; alloc c 1MiB; empty_cache"
	run := simtest.Run(t, "arena", steps, sim.Config{}).Run
	assert.EqualValues(t, 10*units.MiB, run.PeakPoolBytes)
	assert.EqualValues(t, 2*units.MiB, run.PoolBytes)
	assert.EqualValues(t, 64*units.MiB, simtest.Run(t, "arena:preallocate=true", steps, sim.Config{Capacity: 64 * units.MiB}).Run.PoolBytes)
}

func TestAFullArenaSaysWhatItWouldNeed(t *testing.T) {
	run := simtest.Run(t, "arena", "alloc a 6MiB; alloc b 4MiB", sim.Config{Capacity: 8 * units.MiB}).Run
	assert.Contains(t, *run.Error, "would need "+(10*units.MiB).String())
}

func TestDirectCallsTheDriverForEveryRequest(t *testing.T) {
	run := simtest.Run(t, "direct", "alloc a 1; free a; alloc b 1; alloc c 3MiB; free b", sim.Config{}).Run
	assert.EqualValues(t, 3, run.DriverAllocs)
	assert.EqualValues(t, 2, run.DriverFrees)
	assert.EqualValues(t, 6*units.MiB, run.PeakPoolBytes)
	assert.Zero(t, *run.BufferPoolHitRate)
}
