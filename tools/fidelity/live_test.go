package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/units"
)

func TestRealRunsAreAsThePageSays(t *testing.T) {
	live, err := MeasureLive(t.Context(), testenv.Root())
	require.NoError(t, err)
	page, err := os.ReadFile(testenv.Root("docs", "fidelity.md"))
	require.NoError(t, err)
	assert.Equal(t, Fill(string(page), live.Tables()), string(page), "run: go run ./tools/fidelity")

	require.Len(t, live.Trainings, 5)
	for _, training := range live.Trainings {
		if training.Workload != "streams_prefetch" {
			assert.Equal(t, make([]units.Bytes, len(trainedPolicies)), training.PeakErrors, training.Workload)
		}
		assert.Less(t, training.LossError, 1e-4, training.Workload)
	}
	require.Len(t, live.Checked, 4)
	for _, run := range live.Checked {
		assert.Equal(t, "ok", run.Median().Status)
		assert.Equal(t, run.Shipped.BytesMoved, run.Median().Moved)
	}
	for _, run := range append(live.Stalls, live.H100Stalls...) {
		require.Len(t, run.Real, 5)
	}
}
