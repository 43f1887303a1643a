package sim_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func TestRooflinePowerAndEnergy(t *testing.T) {
	// For 100 us the arithmetic is fully busy and the memory a quarter: 10 + 100 + 5 W. Then 100 us idle.
	run := onDevice(t, "direct", "compute k ops=1000000 bytes=25000; wait 200us; phase")
	assert.EqualValues(t, 1_000_000, *run.TotalOperations)
	assert.InDelta(t, 5, *run.ThroughputGOPS, 1e-9)
	assert.InDelta(t, 115, *run.PeakPowerWatts, 1e-9)
	assert.InDelta(t, 62.5, *run.AvgPowerWatts, 1e-9)
	assert.InDelta(t, 0.0125, *run.EnergyJoules, 1e-12)
}

func TestOverlappingWorkAddsUpToThePowerLimit(t *testing.T) {
	const steps = "compute a ops=1000; compute b ops=1000 stream=1"
	assert.InDelta(t, 210, *onDevice(t, "direct", steps).PeakPowerWatts, 1e-9)
	capped := device()
	capped.Power.Limit = 150
	assert.InDelta(t, 150, *simtest.Run(t, "direct", steps, sim.Config{Hardware: capped}).Run.PeakPowerWatts, 1e-9)
}

func TestARecordedDurationIsScaledOnlyOnOtherHardware(t *testing.T) {
	recorded := traceWith(t, trace.Header{Recorded: trace.Recorded{Hardware: "NVIDIA H200"}}, "compute k bytes=1GiB time=1ms; compute unknown time=1ms")
	same := simtest.Replay(t, "direct", sim.Config{Trace: recorded}).Run
	assert.InDelta(t, 2, *same.GPUTimeMs, 1e-9)
	assert.False(t, same.Estimate)

	slower := *hw.Default()
	slower.AchievedBandwidth /= 4
	scaled := simtest.Replay(t, "direct", sim.Config{Trace: recorded, Hardware: &slower}).Run
	assert.InDelta(t, 8, *scaled.GPUTimeMs, 1e-6)
	assert.True(t, scaled.Estimate)
}

func TestProfilesByPhaseAndOperation(t *testing.T) {
	const steps = `phase load; alloc a 1000; wait 5us
		phase step; alloc b 1000; compute gemm ops=100000 bytes=5000 occupancy=50; free b; alloc c 1000
		compute gemm ops=100000 bytes=30000 occupancy=90; sync`
	record := simtest.Run(t, "best-fit", steps, sim.Config{Hardware: device(), Detail: sim.Detail{Profiles: true}})
	require.Len(t, record.Profiles, 3)
	load, step, gemm := record.Profiles[0], record.Profiles[1], record.Profiles[2]
	assert.Equal(t, result.Profile{CPUTimeMs: new(0.005), BufferPoolHitRate: new(0.0)}, load.Profile)
	assert.InDelta(t, 0.04, *step.CPUTimeMs, 1e-12)
	assert.Equal(t, "operation gemm 2", fmt.Sprint(gemm.Kind, " ", gemm.Name, " ", gemm.Count))
	for _, p := range []result.Profile{step.Profile, gemm.Profile, record.Run.Profile} {
		assert.InDelta(t, 0.04, *p.GPUTimeMs, 1e-12)
		assert.InDelta(t, 0.875, *p.MemoryBandwidthGBs, 1e-9)
		assert.InDelta(t, 50, *p.ComputeEfficiencyPercent, 1e-9)
		assert.InDelta(t, 80, *p.WorkgroupUtilizationPercent, 1e-9)
	}
	assert.InDelta(t, 50, *step.BufferPoolHitRate, 1e-9)
}

func ExampleMonitor() {
	var monitor sim.Monitor
	monitor.RecordPower(300)
	monitor.RecordOperations(4e9)
	monitor.Advance(units.Second)
	monitor.RecordPower(100)
	monitor.Advance(units.Second)
	fmt.Printf("%+v\n", monitor.Snapshot())

	monitor.Reset()
	monitor.RecordOperations(4e9)
	monitor.Advance(units.Second)
	fmt.Println(monitor.Snapshot().ThroughputGOPS, "GOPS")
	// Output:
	// {Elapsed:2s TotalOperations:4000000000 ThroughputGOPS:2 AvgPowerWatts:200 PeakPowerWatts:300 EnergyJoules:400}
	// 4 GOPS
}
