package analysis_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/analysis"
	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

func TestAdviseOffersTheDriversPoolAsAnEstimate(t *testing.T) {
	job := simtest.Trace(t, "alloc all 480MiB; free all; alloc a 448MiB; alloc pin 32MiB; free a; alloc b 608MiB")
	for policy, line := range map[string]string{
		"torch": "backend:cudaMallocAsync", "bfc": "ALLOCATOR=cuda_async", "rmm-pool": "CudaAsyncMemoryResource",
	} {
		answer, err := analysis.Advise(t.Context(), advice.Question{Config: sim.Config{Trace: job, Policy: simtest.Spec(t, policy), Capacity: units.GiB}})
		require.NoError(t, err)
		i := slices.IndexFunc(answer.Recommendations, func(s advice.Setting) bool { return s.Estimate })
		if assert.GreaterOrEqual(t, i, 0, policy) {
			assert.Contains(t, answer.Recommendations[i].Env, line)
			assert.Contains(t, strings.Join(answer.Assumptions, " "), "inexact model")
		}
	}
}
