package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAsyncMatchesTheReferenceReplays(t *testing.T) {
	for _, c := range results(t).Async {
		assertExact(t, c)
	}
}

// These replays (H200, driver 580.178.04) played no part in making the model.
func TestAsyncMatchesHeldOutReplays(t *testing.T) {
	checks, err := VerifyAsync(t.Context(), "testdata/async")
	require.NoError(t, err)
	for _, c := range checks {
		assertExact(t, c)
	}
}

func TestAsyncEstimatesPyTorchsPeaks(t *testing.T) {
	assert.False(t, slices.ContainsFunc(results(t).AsyncPredictions, func(p Prediction) bool { return !p.Model.Estimate }))
	mean, _ := PeakErrors(results(t).AsyncPredictions)
	assert.Less(t, mean, 0.03)
}
