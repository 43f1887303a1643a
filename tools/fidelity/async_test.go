package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/testenv"
)

func assertAsyncIsExact(t *testing.T, dir string) {
	t.Helper()
	checks, err := CheckAsync(t.Context(), dir)
	require.NoError(t, err)
	for _, c := range checks {
		assert.Equal(t, c.Allocations, c.Matching, c.Name)
		assert.Equal(t, c.RealPeak, c.Peak, c.Name)
	}
}

func TestAsyncMatchesTheReferenceReplays(t *testing.T) {
	assertAsyncIsExact(t, testenv.Shared(t, "recordings/async"))
}

// These replays (H200, driver 580.178.04) played no part in making the model.
func TestAsyncMatchesHeldOutReplays(t *testing.T) { assertAsyncIsExact(t, "testdata/async") }
