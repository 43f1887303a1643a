package plots

import (
	"testing"

	"github.com/stretchr/testify/assert"

	rt "github.com/allocsim/allocsim/internal/resulttest"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

func TestParetoPlotSetsEveryRunAgainstOneBound(t *testing.T) {
	laterFrees := func(r *result.Run) { r.PeakRequestedBytes = 109 << 20 }
	runs := study.New([]result.Run{rt.Run("a", 105), rt.Run("b", 110, laterFrees)}).Runs
	assert.InDeltaSlice(t, []float64{0.05, 0.10}, overSharedBound(runs).Values(runs), 1e-9)
}
