package analysis

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/internal/script"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func TestFitLiftsARecordedLimitAndAddsTheFailedRequest(t *testing.T) {
	job, err := script.Parse(trace.Header{Recorded: trace.Recorded{Limit: 4 * units.MiB, OOM: &trace.OOM{}}}, "alloc a 2MiB")
	require.NoError(t, err)
	var done atomic.Int32
	needs, warnings, err := Fit(t.Context(), FitQuestion{
		Config: sim.Config{Trace: job}, Request: 10 * units.MiB, Jobs: 2, Progress: func() { done.Add(1) },
		Policies: []policies.Spec{simtest.Spec(t, "direct"), simtest.Spec(t, "buddy:max_allocation_size=1MiB")},
	})
	require.NoError(t, err)
	assert.Equal(t, new(12*units.MiB), needs[0].MinCapacityBytes)
	assert.Equal(t, 12*units.MiB, needs[0].Config.Capacity)
	assert.Nil(t, needs[1].MinCapacityBytes)
	assert.EqualValues(t, 2, done.Load())
	require.Len(t, warnings, 2)
	assert.Contains(t, warnings[0], "lifts the recording's limit")
}

func TestFitNamesNoFlagInItsError(t *testing.T) {
	_, _, err := Fit(t.Context(), FitQuestion{Config: sim.Config{Trace: simtest.Trace(t, "alloc a 1")}, Request: 1})
	require.ErrorContains(t, err, "the Request option gives")
}

func TestAQuestionWithoutATraceIsAnError(t *testing.T) {
	_, _, err := Fit(t.Context(), FitQuestion{})
	require.ErrorContains(t, err, "needs a trace")
	_, err = Advise(t.Context(), advice.Question{})
	require.ErrorContains(t, err, "needs a trace")
	_, err = AdviseRanks(t.Context(), make([]advice.Question, 2))
	require.ErrorContains(t, err, "needs a trace")
}

func TestTheRowOfANeedSaysThatItIsAtTheSmallestCapacity(t *testing.T) {
	job, err := trace.Generate("churn:events=100,live=10")
	require.NoError(t, err)
	needs, _, err := Fit(t.Context(), FitQuestion{Config: sim.Config{Trace: job, Policy: simtest.Spec(t, "tlsf")}})
	require.NoError(t, err)
	assert.Equal(t, new(result.Smallest), needs[0].CapacityRule)
	assert.Equal(t, new(needs[0].CapacityBytes), needs[0].Run.MinCapacityBytes)
}
