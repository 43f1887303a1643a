package policies_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func TestPlanKeepsWhatIsUsedMostInSRAM(t *testing.T) {
	const steps = "alloc cold 3KiB; alloc hot 2KiB; compute a bytes=3KiB uses=cold; compute b bytes=200KiB uses=hot"
	run := simtest.Run(t, "plan", steps, sim.Config{Hardware: ethos(t), Capacity: 4 * units.KiB}).Run
	assert.EqualValues(t, 3*units.KiB, *run.BytesSpilled)
	assert.Zero(t, run.StallNs)
}

func TestPlanEvictsWhereThatPaysAndIsAllowed(t *testing.T) {
	for _, c := range []struct {
		first  string
		rule   sim.Spill
		evicts bool
	}{{"", sim.SpillLRU, true}, {"", sim.SpillDRAM, false}, {" pinned", sim.SpillLRU, false}} {
		steps := "alloc early 3KiB" + c.first + "; compute a bytes=200KiB uses=early; alloc late 2KiB; compute b bytes=200KiB uses=late"
		run := simtest.Run(t, "plan", steps, sim.Config{Hardware: ethos(t), Capacity: 4 * units.KiB, Spill: c.rule}).Run
		assert.Equal(t, c.evicts, run.StallNs > 0, c)
	}
}

func TestPlanFailsSoundlyWhenMainMemoryIsFull(t *testing.T) {
	npu := ethos(t)
	npu.Capacity = units.KiB
	const steps = "alloc early 3KiB; compute a bytes=200KiB uses=early; alloc late 2KiB; compute b bytes=200KiB uses=late"
	assert.True(t, simtest.Run(t, "plan", steps, sim.Config{Hardware: npu, Capacity: 4 * units.KiB}).Run.OOM)
}

func assertPlanIsFastest(t *testing.T, workload *trace.Trace, capacity units.Bytes) {
	t.Helper()
	config := sim.Config{Trace: workload, Hardware: ethos(t), Capacity: capacity}
	plan := simtest.Replay(t, "plan", config).Run
	assert.False(t, plan.OOM)
	for _, config.Spill = range []sim.Spill{sim.SpillLRU, sim.SpillFIFO, sim.SpillLargest, sim.SpillDRAM} {
		for _, online := range []string{"best-fit", "first-fit", "worst-fit", "tlsf", "buddy", "best-fit:defrag=compact"} {
			rival := simtest.Replay(t, online, config).Run
			assert.LessOrEqual(t, plan.ElapsedNs, rival.ElapsedNs, "%s in %v: %s, %s", workload.Name, capacity, online, config.Spill)
		}
	}
}

func TestNoOnlinePolicyIsFasterThanPlanInSRAM(t *testing.T) {
	assertPlanIsFastest(t, generated(t, "convnet"), units.MiB)
	for _, spec := range []string{"convnet:inferences=2", "convnet:inferences=2,weights=streamed"} {
		for _, capacity := range []units.Bytes{128, 384, 512, 1536} {
			assertPlanIsFastest(t, generated(t, spec), capacity*units.KiB)
		}
	}
}

// Here the device waits for the host, so only the last kernels count, and any eviction is a loss.
func TestNoOnlinePolicyIsFasterThanPlanWhenTheHostSetsThePace(t *testing.T) {
	churn := generated(t, "churn:live=30,events=600,max_size=64KiB,kernel_every=2")
	assertPlanIsFastest(t, churn, churn.Summary.PeakRequested*6/10)
}

func TestNoOnlinePolicyIsFasterThanPlanOnModels(t *testing.T) {
	for _, name := range []string{"ad01", "dtln", "kws_dscnn", "micro_speech", "okay_nabu", "resnet8", "vww_96"} {
		model := openModel(t, name)
		for _, percent := range []units.Bytes{40, 70, 95, 100} {
			assertPlanIsFastest(t, model, model.Summary.PeakRequested*percent/100)
		}
	}
}
