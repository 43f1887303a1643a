package sim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func TestTheBaselineIsChosenOnceAndResumesItsLayout(t *testing.T) {
	// The recording does not say whether it had max_split_size_mb. It split a cached block that the setting would keep whole.
	const base, other = 0x7f00_0000_0000, "torch:max_split_size_mb:32"
	recorded := traceWith(t, trace.Header{
		Recorded: trace.Recorded{Policies: []string{other, "torch"}, Addresses: true},
		Start: trace.Start{
			PoolBytes: 120 * units.MiB,
			Segments:  []trace.Segment{{Address: base, Size: 20 * units.MiB}, {Address: base + 1<<30, Size: 100 * units.MiB}},
			Blocks:    []trace.Block{{ID: "x", Address: base, Size: 20 * units.MiB, Held: 20 * units.MiB}},
		},
	}, "alloc a 12MiB address=0x7f0040000000")

	none, err := sim.ChooseBaseline(t.Context(), recorded, simtest.Spec(t, "tlsf"))
	require.NoError(t, err)
	assert.Empty(t, none.Name())
	baseline, err := sim.ChooseBaseline(t.Context(), recorded, simtest.Spec(t, "tlsf"), simtest.Spec(t, other))
	require.NoError(t, err)
	require.Equal(t, "torch", baseline.String())

	chosen := simtest.Replay(t, "torch", sim.Config{Trace: recorded, Baseline: baseline}).Run
	assert.True(t, chosen.Baseline)
	assert.False(t, chosen.Estimate)
	assert.EqualValues(t, 120*units.MiB, chosen.PeakPoolBytes)
	assert.Equal(t, chosen, simtest.Replay(t, "torch", sim.Config{Trace: recorded}).Run, "the recorded policy needs no Baseline")

	rival := simtest.Replay(t, other, sim.Config{Trace: recorded, Baseline: baseline}).Run
	assert.False(t, rival.Baseline)
	assert.True(t, rival.Estimate)
	assert.Equal(t, []bool{false, true}, []bool{chosen.Repacked, rival.Repacked})

	tried, err := sim.Verify(t.Context(), sim.Config{Trace: recorded, Policy: simtest.Spec(t, "torch:max_split_size_mb:512")})
	require.NoError(t, err)
	assert.Nil(t, tried.FirstDivergence, "settings on trial resume the layout too")
	assert.False(t, tried.Run.Baseline)
}
