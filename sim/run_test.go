package sim_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func ExampleRun() {
	recording, err := trace.Open("../scenarios/traces/gpt2_train.default.pickle.zst", trace.Options{})
	if err != nil {
		log.Fatal(err)
	}
	policy, err := policies.Parse("torch")
	if err != nil {
		log.Fatal(err)
	}
	record, err := sim.Run(context.Background(), sim.Config{Trace: recording, Policy: policy})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(record.Run.Status, record.Run.NumAllocs, units.Bytes(record.Run.PeakPoolBytes))
	// Output: ok 14456 14.42 GiB
}

// holes fills 10,000 bytes, frees two neighbours and one more block, and asks for too much.
const holes = `alloc a 1000; alloc b 1000; alloc c 1000; alloc d 4000; alloc e 1000; alloc f 2000
	free b; free c; free e; alloc big 2500; alloc small 100; free big`

func TestARunStopsAtItsFirstFailure(t *testing.T) {
	config := sim.Config{Hardware: device(), Capacity: 10_000}
	run := simtest.Run(t, "first-fit", holes, config).Run
	assert.Equal(t, result.StatusOOM, run.Status)
	assert.EqualValues(t, 2500, *run.FailedRequestBytes)
	assert.EqualValues(t, 9, *run.FailedEvent)
	assert.EqualValues(t, 6, run.NumAllocs)
	assert.EqualValues(t, 2000, run.LargestFreeBlockBytes)
	assert.InDelta(t, 1-2000.0/3000, *run.ExternalFragmentation, 1e-12)
	assert.Nil(t, run.BytesLimit)
	assert.Nil(t, run.BytesReserved)

	config.KeepGoing = true
	kept := simtest.Run(t, "first-fit", holes, config).Run
	assert.EqualValues(t, 7, kept.NumAllocs)
	assert.Equal(t, run.Outcome, kept.Outcome)
}

func TestStateShowsTheLayoutAtTheFailure(t *testing.T) {
	_, state, err := sim.RunWithState(t.Context(), sim.Config{
		Trace: simtest.Trace(t, holes), Policy: simtest.Spec(t, "first-fit"), Hardware: device(), Capacity: 10_000,
	})
	require.NoError(t, err)
	require.Len(t, state.Regions, 1)
	var offsets []units.Bytes
	for _, b := range state.Regions[0].Blocks {
		offsets = append(offsets, b.Address.Sub(state.Regions[0].Address))
	}
	assert.Equal(t, []units.Bytes{0, 3000, 8000}, offsets)
	assert.EqualValues(t, 9, state.Event)
}

func TestFragmentationIsTakenAtThePeak(t *testing.T) {
	run := onDevice(t, "direct", "alloc a 1; alloc b 7; free a; free b")
	assert.InDelta(t, 0.5, *run.InternalFragmentation, 1e-12)
	assert.Zero(t, *run.ExternalFragmentation)
}

func TestARecordedFailureThatIsServedIsFreedAtOnce(t *testing.T) {
	run := onDevice(t, "direct", "alloc a 1000; alloc b 5000 failed")
	assert.Equal(t, result.StatusOK, run.Status)
	assert.EqualValues(t, 6000, run.PeakPoolBytes)
	assert.EqualValues(t, 1000, run.BytesInUse)
}

func TestAMidRunHistoryIsRepackedForFree(t *testing.T) {
	start := trace.Start{Blocks: []trace.Block{{ID: "x", Size: 1000}, {ID: "y", Size: 2000, Pending: true}}}
	run := simtest.Replay(t, "direct", sim.Config{Hardware: device(), Trace: traceWith(t, trace.Header{Start: start}, "alloc a 1000; free_complete y")}).Run
	assert.True(t, run.Estimate)
	assert.EqualValues(t, 4000, run.PeakRequestedBytes)
	assert.EqualValues(t, 1, run.NumAllocs)
	assert.EqualValues(t, 1, run.DriverAllocs)
	assert.Equal(t, 30*us, run.ElapsedNs)
}

func TestCapacityAndLimitFallBackInOrder(t *testing.T) {
	shown := traceWith(t, trace.Header{Recorded: trace.Recorded{Capacity: 8 * units.GiB, Limit: units.GiB}}, "alloc a 1")
	for _, c := range []struct {
		config   sim.Config
		capacity units.Bytes
		limit    *int64
	}{
		{sim.Config{Trace: shown}, 8 * units.GiB, new(int64(units.GiB))},
		{sim.Config{Trace: shown, Hardware: device(), Limit: sim.NoLimit}, 1e6, nil},
		{sim.Config{Trace: shown, Hardware: device(), Capacity: 5000, Limit: 4000}, 5000, new(int64(4000))},
		{sim.Config{Trace: simtest.Trace(t, "alloc a 1")}, hw.Default().Capacity, nil},
	} {
		run := simtest.Replay(t, "direct", c.config).Run
		assert.EqualValues(t, c.capacity, run.CapacityBytes)
		assert.Equal(t, c.limit, run.BytesLimit)
	}
}

func TestABadConfigIsAnErrorAndNoRun(t *testing.T) {
	good := sim.Config{Trace: simtest.Trace(t, "alloc a 1"), Policy: simtest.Spec(t, "direct")}
	for want, change := range map[string]func(*sim.Config){
		"needs a trace":            func(c *sim.Config) { c.Trace = nil },
		"needs a policy":           func(c *sim.Config) { c.Policy = policies.Spec{} },
		"capacity -1":              func(c *sim.Config) { c.Capacity = -1 },
		`did you mean "lru"?`:      func(c *sim.Config) { c.Spill = "lur" },
		"memory.page_size":         func(c *sim.Config) { c.Hardware = device(); c.Hardware.PageSize = 0 },
		"needs a device with SRAM": func(c *sim.Config) { c.Spill = sim.SpillLRU },
	} {
		config := good
		change(&config)
		_, err := sim.Run(t.Context(), config)
		require.ErrorContains(t, err, want)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := sim.Run(ended, good)
	require.ErrorIs(t, err, context.Canceled)
}

func TestDetailIsBoundedKeepsEveryPeakAndChangesNoRow(t *testing.T) {
	for _, name := range []string{"churn", "training", "kv-cache"} {
		generated, err := trace.Generate(name)
		require.NoError(t, err)
		for _, spec := range []string{"direct", "tlsf:defrag=incremental", "blockpool"} {
			plain := simtest.Replay(t, spec, sim.Config{Trace: generated})
			full := simtest.Replay(t, spec, sim.Config{Trace: generated, Detail: sim.Detail{Timeline: true, Layout: true, Profiles: true}})
			require.Equal(t, plain.Run, full.Run)
			assertTimeline(t, &full)
			assertLayout(t, &full)
		}
	}
}

func assertTimeline(t *testing.T, record *result.Record) {
	t.Helper()
	assert.LessOrEqual(t, len(record.Timeline), 1000)
	var highest, last result.Sample
	for _, s := range record.Timeline {
		require.GreaterOrEqual(t, s.Event, last.Event)
		require.GreaterOrEqual(t, s.TimeNs, last.TimeNs)
		highest.RequestedBytes, highest.BytesInUse = max(highest.RequestedBytes, s.RequestedBytes), max(highest.BytesInUse, s.BytesInUse)
		highest.PoolBytes, last = max(highest.PoolBytes, s.PoolBytes), s
	}
	run := &record.Run
	assert.Equal(t, result.Sample{RequestedBytes: run.PeakRequestedBytes, BytesInUse: run.PeakBytesInUse, PoolBytes: run.PeakPoolBytes}, highest)
	assert.Equal(t, run.ElapsedNs, last.TimeNs)
	assert.InEpsilon(t, *run.EnergyJoules, *last.EnergyJoules, 1e-9)
}

// assertLayout tests that each column of the map adds up to the timeline's sample.
func assertLayout(t *testing.T, record *result.Record) {
	t.Helper()
	require.NotEmpty(t, record.Layout)
	assert.LessOrEqual(t, len(record.Layout), 96*96)
	pool, requested := map[int64]int64{}, map[int64]int64{}
	for _, cell := range record.Layout {
		pool[cell.EndEvent] += cell.SizeBytes
		requested[cell.EndEvent] += cell.RequestedBytes
	}
	for _, s := range record.Timeline {
		if size, drawn := pool[s.Event]; drawn && s.LargestFreeBlockBytes != nil {
			assert.Equal(t, s.PoolBytes, size)
			assert.Equal(t, s.RequestedBytes, requested[s.Event])
		}
	}
}
