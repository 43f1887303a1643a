package sweep

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/allocsim/allocsim/policies"
)

func TestFewRunsOfOneTraceStartAtOnce(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	grid := func(traces, runsOfEach int) *Grid {
		g := &Grid{Sources: make([]Source, traces), Policies: make([]policies.Spec, runsOfEach)}
		assert.Equal(t, traces*runsOfEach, g.Len())
		return g
	}
	assert.Equal(t, 3, Options{}.workers(grid(1, 3)))
	assert.Equal(t, 2, Options{}.workers(grid(1, 4)))
	assert.Equal(t, 2, Options{}.workers(grid(3, 1)), "each worker would hold a trace")
	assert.Equal(t, 2, Options{Jobs: 2}.workers(grid(1, 3)))
}
