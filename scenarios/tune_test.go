package scenarios_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/scenarios"
)

func TestTunedTorchBeatsItsDefaultsOnTracesThatItDidNotSee(t *testing.T) {
	torch, err := policies.Parse("torch")
	require.NoError(t, err)
	experiment, err := scenarios.Load("leaderboard.toml", scenarios.Overrides{Policies: []policies.Spec{torch}}, scenarios.Options{})
	require.NoError(t, err)
	tuned, err := experiment.Tune(t.Context(), scenarios.TuneOptions{Budget: 14})
	require.NoError(t, err)
	assert.Equal(t, 14, tuned.Runs)
	assert.Less(t, *tuned.Train.Tuned, *tuned.Train.Default)
	assert.Less(t, *tuned.Test.Tuned, *tuned.Test.Default)
	traces := map[string]bool{}
	for _, c := range append(tuned.Train.Cases, tuned.Test.Cases...) {
		traces[c.Case] = true
	}
	assert.Len(t, tuned.Test.Cases, 6)
	assert.Len(t, traces, 13)
}
