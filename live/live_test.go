package live_test

import (
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/cli"
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/live"
	"github.com/allocsim/allocsim/live/internal/cuda"
	"github.com/allocsim/allocsim/live/internal/standin"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"simulate-live": func() { cli.MainLive(live.Replay) }})
}

func TestTheCommandOnTheStandIn(t *testing.T) { script(t, "replay.txtar", standin.Use(t)) }

func TestWithoutADriverTheCommandSaysWhatIsMissing(t *testing.T) {
	script(t, "missing.txtar", "./libcuda.so.1")
}

func script(t *testing.T, name, driver string) {
	testscript.Run(t, testscript.Params{Files: []string{"testdata/" + name}, Setup: func(env *testscript.Env) error {
		env.Setenv(cuda.LibraryVariable, driver)
		return nil
	}})
}

func churn(t *testing.T) sim.Config {
	t.Helper()
	generated, err := trace.Generate("churn:live=20,events=160,kernel_every=0,min_size=1KiB,max_size=6MiB")
	require.NoError(t, err)
	return sim.Config{Trace: generated, Hardware: hw.Default(), Capacity: 128 * units.MiB, Check: true}
}

func replay(t *testing.T, spec string, config sim.Config) result.Run {
	t.Helper()
	config.Policy = simtest.Spec(t, spec)
	record, err := live.Replay(t.Context(), config, nil)
	require.NoError(t, err, spec)
	return record.Run
}

// holes leaves two gaps, neither of which holds the last request.
const holes = "alloc a 4MiB; alloc b 2MiB; alloc c 4MiB; alloc d 2MiB; free a; free c; alloc e 8MiB; wait 1ms; free e"

const stitchAll = "stitch:min_block_size=1MiB,min_stitch_size=0,grow_step=2MiB"

func TestEveryPolicyDoesOnTheStandInWhatItDoesInTheSimulator(t *testing.T) {
	standin.Use(t)
	config := churn(t)
	specs := []string{
		"torch:expandable_segments:True", "blockpool:mode=paged", stitchAll,
		"tlsf:defrag=compact", "tlsf:defrag=window", "tlsf:defrag=incremental",
	}
	for _, info := range policies.List() {
		specs = append(specs, info.Name)
	}
	for _, spec := range specs {
		modelled, measured := simtest.Replay(t, spec, config).Run, replay(t, spec, config)
		require.Equal(t, modelled.Status, measured.Status, "%s: %v", spec, measured.Error)
		assert.Equal(t, [3]int64{modelled.PeakPoolBytes, modelled.BytesMoved, modelled.StallNs},
			[3]int64{measured.PeakPoolBytes, measured.BytesMoved, measured.StallNs}, spec)
		assert.Equal(t, measured.MovesData, measured.BytesMoved > 0, spec)
		assert.Equal(t, "Stand-in over host memory", *measured.MeasuredOn)
		assert.Equal(t, measured.DriverAllocs > 0, *measured.MeasuredStallNs > 0, spec)
	}
	device, err := cuda.Open(0)
	require.NoError(t, err)
	defer device.Close()
	free, total, err := device.Memory()
	require.NoError(t, err)
	assert.Equal(t, total, free, "replays give all their memory back")
}

func TestABlockSurvivesAMoveOntoItself(t *testing.T) {
	standin.Use(t)
	for hole, pieces := range map[string]int{"1MiB": 2 * 3, "10MiB": 4, "60MiB": 1} {
		var calls strings.Builder
		record, err := live.Replay(t.Context(), sim.Config{
			Trace:  simtest.Trace(t, "alloc a "+hole+"; alloc b 40MiB; free a; alloc c 70MiB"),
			Policy: simtest.Spec(t, "first-fit:defrag=compact"), Check: true,
		}, &calls)
		require.NoError(t, err)
		assert.Equal(t, result.StatusOK, record.Run.Status, hole)
		assert.Equal(t, pieces, strings.Count(calls.String(), "cuMemcpyDtoDAsync"), hole)
	}
}

func TestTheCheckNoticesLostData(t *testing.T) {
	standin.Use(t)
	config := sim.Config{Trace: simtest.Trace(t, holes), Check: true}
	for _, c := range []struct{ fault, spec, want string }{
		{"STANDIN_SHORT_COPY", "tlsf:defrag=compact", "check: after a move, "},
		{"STANDIN_SHORT_COPY", "tlsf:defrag=incremental", "check: after a move in the background, "},
		{"STANDIN_LOSSY_UNMAP", stitchAll, "check: after a remap, "},
	} {
		t.Run(c.spec, func(t *testing.T) {
			require.Equal(t, result.StatusOK, replay(t, c.spec, config).Status)
			t.Setenv(c.fault, "1")
			row := replay(t, c.spec, config)
			require.Equal(t, result.StatusError, row.Status)
			assert.Contains(t, *row.Error, c.want)
		})
	}
}

func TestTheDriversRefusalIsOutOfMemoryAndLeavesNothingBehind(t *testing.T) {
	standin.Use(t)
	t.Setenv("STANDIN_TAKEN", "973078528") // all but 96 MiB
	for _, spec := range []string{"tlsf", "direct", "torch:expandable_segments:True", "stitch"} {
		row := replay(t, spec, sim.Config{Trace: simtest.Trace(t, "alloc a 200MiB; alloc b 80MiB"), KeepGoing: true})
		require.Equal(t, [2]int64{1, 80 << 20}, [2]int64{row.Failures, row.PeakPoolBytes}, spec)
		assert.Contains(t, *row.Error, "the GPU's driver refused", spec)
	}
}
