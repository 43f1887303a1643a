package gen_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/internal/gen"
	"github.com/allocsim/allocsim/units"
)

var generate, eventsOf = gen.MustGenerate, gen.EventsOf

func TestChurnKeepsAboutTheBlocksAndEventsAskedFor(t *testing.T) {
	for _, lifetimes := range []string{"exponential", "uniform", "pareto", "constant"} {
		generated := generate(t, "churn:live=2000,events=60000,lifetimes="+lifetimes)
		assert.InDelta(t, 60000, generated.Summary.Events, 10)
		live := 0
		for e := range eventsOf(t, generated) {
			switch e.Op {
			case trace.Alloc:
				live++
			case trace.Free:
				live--
			case trace.Sync:
				assert.InEpsilon(t, 2000, live, 0.08, lifetimes)
			}
		}
	}
}

func TestChurnSizesFollowTheirDistribution(t *testing.T) {
	// The mean and the deviation of log2(size), for sizes from 2^10 to 2^22.
	for sizes, want := range map[string][2]float64{
		"log-uniform": {16, 12 / math.Sqrt(12)}, "log-normal": {16, 6 / math.Sqrt(12)},
		"uniform": {22 - math.Log2E, math.Log2E}, "powers-of-two": {16, math.Sqrt(14)},
	} {
		var n, sum, squares float64
		for e := range eventsOf(t, generate(t, "churn:min_size=1KiB,sizes="+sizes)) {
			if e.Op == trace.Alloc {
				require.True(t, e.Size >= units.KiB && e.Size <= 4*units.MiB)
				x := math.Log2(float64(e.Size))
				n, sum, squares = n+1, sum+x, squares+x*x
			}
		}
		assert.InDelta(t, want[0], sum/n, 0.1, sizes)
		assert.InDelta(t, want[1], math.Sqrt(squares/n-sum*sum/n/n), 0.1, sizes)
	}
}

func operationsOf(t *testing.T, generated *trace.Trace) (total int64) {
	for _, work := range eventsOf(t, generated) {
		if work != nil {
			total += work.Operations
		}
	}
	return total
}

func TestTrainingCostsSixOperationsForEachWeightAndToken(t *testing.T) {
	const tokens, weights = 8 * 128, 12*12*768*768 + 768*32000
	assert.InEpsilon(t, 6*tokens*weights, operationsOf(t, generate(t, "training:steps=1,max_seq=128")), 0.05)
}

func TestCheckpointingTradesOperationsForMemory(t *testing.T) {
	plain, saving := generate(t, "training:steps=3,min_seq=1024"), generate(t, "training:steps=3,min_seq=1024,checkpoint=true")
	assert.Less(t, saving.Summary.PeakRequested, plain.Summary.PeakRequested/2)
	assert.Greater(t, operationsOf(t, saving), operationsOf(t, plain))
}

func TestARequestClaimsBlocksAsItGrows(t *testing.T) {
	// 20 tokens take two blocks of 16 and 60 take four, so two are claimed and the next is left over.
	const one = "kv-cache:requests=1,min_prompt=20,max_prompt=20,min_output=40,max_output=40,token_size=1KiB,weights=1KiB"
	for growth, want := range map[string][]units.Bytes{"blocks": {16, 16, 16}, "copy": {48, 64, 80}} {
		counts := map[trace.Op]int{}
		var reserved []units.Bytes
		for e := range eventsOf(t, generate(t, one+",growth="+growth)) {
			if counts[e.Op]++; e.Op == trace.Reserve {
				reserved = append(reserved, e.Size/units.KiB)
			}
		}
		assert.Equal(t, want, reserved)
		assert.Equal(t, []int{2, 1, 40}, []int{counts[trace.Claim], counts[trace.Release], counts[trace.Sync]})
	}
}

func TestAdversarialReachesRobsonsBoundUnlessBlocksMove(t *testing.T) {
	const live = 16 * units.MiB
	for doublings := 2; doublings <= 6; doublings += 2 {
		generated := generate(t, fmt.Sprintf("adversarial:live=%d,min_size=16KiB,max_size=%d,seed=%[2]d", live, 16*units.KiB<<doublings))
		require.Equal(t, live, generated.Summary.PeakRequested)
		bound := int64(live) * int64(2+doublings) / 2
		for _, policy := range []string{"first-fit", "best-fit", "worst-fit", "tlsf", "buddy"} {
			row := simtest.Replay(t, policy, sim.Config{Trace: generated}).Run
			assert.GreaterOrEqual(t, row.PeakPoolBytes, bound, policy)
		}
		moving := simtest.Replay(t, "best-fit:defrag=compact", sim.Config{Trace: generated, Capacity: live}).Run
		assert.False(t, moving.OOM)
	}
}

func TestConvnetMatchesAHandCalculation(t *testing.T) {
	type kernel struct{ operations, bytes int64 }
	var got []kernel
	generated := generate(t, "convnet:side=7,channels=2,inferences=1,weights=streamed,layers=conv3-5/2 dw3 add1 pool2 pool fc-10")
	for e, work := range eventsOf(t, generated) {
		if e.Op == trace.Compute && work.Kind == trace.Kernel {
			got = append(got, kernel{work.Operations, int64(work.Bytes)})
		}
	}
	const image, features = 7 * 7 * 2, 4 * 4 * 5
	assert.Equal(t, []kernel{
		{features * 2 * 9 * 2, image + 9*2*5 + features},
		{features * 2 * 9, features + 9*5 + features},
		{features, 3 * features},
		{20 * 4, features + 20},
		{5 * 4, 20 + 5},
		{10 * 2 * 5, 5 + 50 + 10},
	}, got)
}

func TestDefaultConvnetHasMobileNetsMultiplyAdds(t *testing.T) {
	assert.InEpsilon(t, 2*149e6, operationsOf(t, generate(t, "convnet:inferences=1")), 0.01)
}
