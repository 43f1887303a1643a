package sim_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func TestAllocatorTimeDelaysWhatFollows(t *testing.T) {
	run := onDevice(t, "direct", "alloc a 1; wait 5us; alloc b 1; wait 7us; free a")
	assert.Equal(t, (10+5+10+7+20)*us, run.ElapsedNs)
	assert.Equal(t, 40*us, run.StallNs)
	assert.Nil(t, run.EnergyJoules)
	assert.Nil(t, run.ThroughputGOPS)
	assert.Nil(t, run.GPUTimeMs)
}

func TestADriverFreeWaitsForQueuedKernels(t *testing.T) {
	// The kernel runs from 10 to 110 us. The free is called at 40, and takes 20 once it has ended.
	run := onDevice(t, "direct", "alloc a 1; compute k bytes=100000; wait 30us; free a")
	assert.Equal(t, 130*us, run.ElapsedNs)
	assert.Equal(t, (10+70+20)*us, run.StallNs)
}

func TestStreamsRunSideBySideAndEachInOrder(t *testing.T) {
	assert.Equal(t, 30*us, onDevice(t, "direct", "compute a bytes=10000; compute b bytes=20000").ElapsedNs)
	assert.Equal(t, 20*us, onDevice(t, "direct", "compute a bytes=10000; compute b bytes=20000 stream=1").ElapsedNs)
}

func TestASyncReplacesTheRecordedWait(t *testing.T) {
	// The recorded host worked 2 us and waited 98; here the kernel takes 10.
	run := onDevice(t, "direct", "compute k bytes=10000; wait 100us; sync time=98us; wait 1us; phase")
	assert.Equal(t, 11*us, run.ElapsedNs)
	assert.Zero(t, run.StallNs)
}

func TestTheHostWaitsWhenTheLaunchQueueIsFull(t *testing.T) {
	run := onDevice(t, "direct", strings.Repeat("compute k bytes=1000;", 1030))
	assert.InDelta(t, 0.006, *run.CPUTimeMs, 1e-12)
	assert.Equal(t, 1030*us, run.ElapsedNs)
}

func TestRecordedDriverTimeIsNotChargedTwice(t *testing.T) {
	costs := hw.Default().Costs
	recorded := traceWith(t, trace.Header{Recorded: trace.Recorded{Policies: []string{"direct"}}},
		"phase; wait 1us; segment_alloc 2MiB; alloc a 2MiB; wait 1ms; segment_alloc 2MiB; alloc b 2MiB; wait 1ms; phase")
	own := simtest.Replay(t, "direct", sim.Config{Trace: recorded}).Run
	assert.Equal(t, 2001*us, own.ElapsedNs)
	assert.EqualValues(t, 2*costs.Alloc.At(2*units.MiB), own.StallNs)
	assert.True(t, own.Baseline)
}

func TestADeferredFreeCompletesWhereTheTraceSays(t *testing.T) {
	record := simtest.Run(t, "best-fit", "alloc a 1000; free_request a; alloc b 1000; free_complete a; alloc c 1000", sim.Config{Hardware: device()})
	assert.Equal(t, map[string]units.Bytes{"a": 0, "b": 1000, "c": 0}, simtest.Offsets(record))
	assert.EqualValues(t, 2000, record.Run.PeakRequestedBytes)

	run := onDevice(t, "best-fit", "alloc a 1000; free_request a; alloc b 1000")
	assert.EqualValues(t, 1000, run.PeakBytesInUse, "in-use bytes fall when the free is requested")
}

func TestAFailingRequestWaitsForPendingFrees(t *testing.T) {
	const steps = "alloc a 1000; compute k bytes=50000 stream=1; free_request a; alloc b 1000; free_complete a; free b"
	run := simtest.Run(t, "best-fit", steps, sim.Config{Hardware: device(), Capacity: 1000}).Run
	assert.False(t, run.OOM)
	assert.EqualValues(t, 1, run.NumAllocRetries)
	assert.Equal(t, 50*us, run.StallNs)
}

func TestAMoveStopsTheHost(t *testing.T) {
	// The kernel ends at 30 us; the copy reads and writes 5000 bytes.
	run := runPuppet(t, "puppet", "alloc a 5000; compute k bytes=30000; alloc b 1", stacked(func(p *puppet) { p.Host.Move(0, p.base+1) }))
	assert.Equal(t, 40*us, run.StallNs)
	assert.Equal(t, 10*us, run.MoveNs)
	assert.EqualValues(t, 5000, run.BytesMoved)
	assert.Equal(t, 40*us, *run.AllocLatencyMaxNs)
	assert.Zero(t, *run.AllocLatencyP50Ns)
}

func TestABackgroundCopyCompetesForBandwidth(t *testing.T) {
	// The copy takes the memory from 0 to 10 us.
	for name, c := range map[string]struct {
		then    string
		elapsed int64
	}{
		"it hides in an idle gap":         {"wait 10us; compute k bytes=20000", 30},
		"it delays a memory-bound kernel": {"wait 4us; compute k bytes=20000", 30},
		"it hides behind arithmetic":      {"compute k bytes=5000 ops=200000", 20},
		"it takes a kernel's slack":       {"compute k bytes=15000 ops=200000", 25},
	} {
		t.Run(name, func(t *testing.T) {
			var landed units.Nanos
			run := runPuppet(t, "puppet", "alloc a 5000; alloc b 1;"+c.then+"; sync", stacked(func(p *puppet) {
				p.Host.StartMove(0, p.base+50_000, func() { landed = p.Host.Now() })
			}))
			assert.Equal(t, c.elapsed*us, run.ElapsedNs)
			assert.Zero(t, run.StallNs)
			assert.Equal(t, 10*units.Microsecond, landed)
		})
	}
}

func TestFinishMovesStallsAndAFreeCancels(t *testing.T) {
	landed := 0
	start := func(p *puppet) { p.Host.StartMove(0, p.base+50_000, func() { landed++ }) }
	run := runPuppet(t, "puppet", "alloc a 5000; alloc b 1; wait 1ms; phase", stacked(func(p *puppet) {
		start(p)
		p.Host.FinishMoves()
	}))
	assert.Equal(t, 10*us, run.StallNs)
	assert.Equal(t, 1, landed)

	run = runPuppet(t, "puppet", "alloc a 5000; alloc b 1; free a; wait 1ms; phase", stacked(start))
	assert.Nil(t, run.Error)
	assert.Equal(t, 1, landed)
}

func TestTimersRunInOrderOfTimeThenOfSetting(t *testing.T) {
	var order []units.Nanos
	runPuppet(t, "puppet", "alloc a 1; alloc b 1; wait 50ns; phase", stacked(func(p *puppet) {
		for i, delay := range []units.Nanos{30, 10, 30, 20, 10, 51, 30} {
			p.Host.After(delay, func() { order = append(order, p.Host.Now()+units.Nanos(i)) })
		}
	}))
	assert.Equal(t, []units.Nanos{11, 14, 23, 30, 32, 36}, order)
}
