package adviser

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// training is a job whose steps each keep a block of every size given, from a line of its own. Its
// gradients last until the next step.
func training(t *testing.T, steps int, kept ...string) *trace.Trace {
	t.Helper()
	var text strings.Builder
	text.WriteString("alloc weights 250MiB site=1; alloc grads 20MiB site=5;")
	for step := range steps {
		text.WriteString("alloc in 64KiB site=2;")
		for i, size := range kept {
			fmt.Fprintf(&text, "alloc k%d_%d %s site=%d;", step, i, size, 10+i)
		}
		text.WriteString(strings.Repeat("alloc t 96MiB site=3; free t;", 20))
		text.WriteString("alloc a 393MiB site=4; alloc b 393MiB site=6; free a; free grads; alloc grads 20MiB site=5; free b; free in;")
	}
	return simtest.Trace(t, text.String())
}

// The kept blocks are cut from large idle ones, so the headroom divided by the leak is no guide.
func TestTheStepOfFailureAllowsForWhatALeakPins(t *testing.T) {
	const memory = 1800 * units.MiB
	for _, size := range []string{"7MiB", "11MiB", "30MiB"} {
		predicted := ask(t, advice.Question{Config: sim.Config{Trace: training(t, 8, size), Capacity: memory}})
		require.Equal(t, advice.Fits, predicted.Verdict, size)
		require.NotEmpty(t, predicted.Causes, size)
		long := simtest.Replay(t, "torch", sim.Config{Trace: training(t, 120, size), Capacity: memory}).Run
		require.True(t, long.OOM, size)
		const requestsPerStep = 25
		leak := slices.MaxFunc(predicted.Causes, func(x, y advice.Cause) int { return int(x.FailsAtStep - y.FailsAtStep) })
		assert.InDelta(t, (long.NumAllocs-2)/requestsPerStep+1, leak.FailsAtStep, 1, size)
	}
}

func TestTheLeaksOfManyLinesAreOneCause(t *testing.T) {
	job := training(t, 12, "30MiB", "50MiB", "30MiB", "30MiB", "30MiB", "30MiB")
	answer := ask(t, advice.Question{Config: sim.Config{Trace: job, Capacity: 1800 * units.MiB}})
	require.Len(t, answer.Causes, 1, "without the leak, the job is not full")
	leak := answer.Causes[0]
	assert.Equal(t, 200*units.MiB, leak.BytesPerStep)
	assert.Contains(t, leak.Source, "script:11")
	require.NotNil(t, leak.Proof)
	assert.True(t, leak.Proof.Completes)
}
