package sim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

// npu has 6000 bytes of SRAM that is ten times as fast as its main memory.
func npu() *hw.Profile {
	profile := device()
	profile.SRAM = &hw.SRAM{Capacity: 6000, Bandwidth: 1e10}
	profile.Power.SRAM = 2
	return profile
}

func TestSpillingByHand(t *testing.T) {
	// Evicting a takes 0.4 us of SRAM and 4 us of main memory. The kernel then moves 4000 bytes of
	// each, which takes as long. Energy: 8.8 us idle at 10 W, 8 us at 20 W and 0.8 us at 2 W.
	run := simtest.Run(t, "best-fit", "alloc a 4000; alloc b 4000; compute k ops=8800 bytes=8000 uses=a,b", sim.Config{Hardware: npu()}).Run
	assert.EqualValues(t, 4000, *run.BytesSpilled)
	assert.EqualValues(t, 4400, run.StallNs)
	assert.EqualValues(t, 8800, run.ElapsedNs)
	assert.InDelta(t, 1, *run.ThroughputGOPS, 1e-9)
	const arithmetic = 0.88 * 100
	assert.InDelta(t, (88+160+1.6+arithmetic)*1e-6, *run.EnergyJoules, 1e-12)
	assert.EqualValues(t, 8000, run.PeakRequestedBytes)
	assert.EqualValues(t, 4000, run.PeakPoolBytes)
}

func TestEachSpillRulePicksItsVictim(t *testing.T) {
	const steps = "alloc old 1000; alloc unused 2000; alloc large 3000; compute k ops=1 uses=old; alloc new 900"
	for rule, want := range map[sim.Spill]int64{sim.SpillFIFO: 1000, sim.SpillLRU: 2000, sim.SpillLargest: 3000, sim.SpillDRAM: 900} {
		run := simtest.Run(t, "best-fit", steps, sim.Config{Hardware: npu(), Spill: rule}).Run
		assert.Equal(t, want, *run.BytesSpilled, rule)
	}
	assert.True(t, simtest.Run(t, "best-fit", steps, sim.Config{Hardware: npu(), Spill: sim.SpillNone}).Run.OOM)
}

func TestNothingIsEvictedInVain(t *testing.T) {
	for steps, want := range map[string]int64{
		"alloc a 1000; alloc huge 7000":                                  7000,
		"alloc a 6000 pinned; alloc b 10":                                10,
		"alloc a 4000 pinned; alloc b 1000; alloc c 3000":                3000,
		"alloc a 4000 pinned; free a; alloc b 4000; alloc c 3000 pinned": 4000,
	} {
		assert.Equal(t, want, *simtest.Run(t, "best-fit", steps, sim.Config{Hardware: npu()}).Run.BytesSpilled, steps)
	}
	// The driver does not know the limit of a policy that enforces its own.
	for _, spec := range []string{"best-fit", "bfc"} {
		run := simtest.Run(t, spec, "alloc a 1024; alloc b 5000", sim.Config{Hardware: npu(), Limit: 4096}).Run
		assert.EqualValues(t, 5000, *run.BytesSpilled, spec)
	}
}

func TestAFailureNamesTheLimitThatWasHit(t *testing.T) {
	const steps = "alloc a 3000; alloc b 3000; alloc c 3000"
	for want, change := range map[string]func(*sim.Config){
		"max_regions of 2":        func(c *sim.Config) { c.Hardware.MaxRegions = 2 },
		"max_region_size of":      func(c *sim.Config) { c.Hardware.MaxRegionSize = 2000 },
		"the capacity of":         func(c *sim.Config) { c.Capacity = 8000 },
		"the limit of":            func(c *sim.Config) { c.Limit = 8000 },
		"main memory's capacity ": func(c *sim.Config) { c.Hardware = npu(); c.Hardware.Capacity = 2000 },
	} {
		config := sim.Config{Hardware: device()}
		change(&config)
		run := simtest.Run(t, "direct", steps, config).Run
		require.Equal(t, result.StatusOOM, run.Status, want)
		assert.Contains(t, *run.Error, want)
	}
}

func TestWeightsAreFetchedFromMainMemory(t *testing.T) {
	batch := &trace.Batch{
		Events: []trace.Event{{Op: trace.Alloc, Size: 1000}, {Op: trace.Compute, Work: 1}},
		Work:   []trace.Work{{Bytes: 3000, Weights: 2000, Buffers: []trace.Slot{0}}},
	}
	layer, err := trace.New(&trace.Header{Name: "layer"}, func(yield func(*trace.Batch, error) bool) { yield(batch, nil) })
	require.NoError(t, err)
	// The fetch takes 2 us, and then all 3000 bytes pass through the SRAM. Without one they are plain traffic.
	assert.EqualValues(t, 2300, simtest.Replay(t, "best-fit", sim.Config{Trace: layer, Hardware: npu()}).Run.ElapsedNs)
	assert.EqualValues(t, 3000, simtest.Replay(t, "best-fit", sim.Config{Trace: layer, Hardware: device()}).Run.ElapsedNs)
}
