package report

import (
	"testing"

	"github.com/stretchr/testify/assert"

	rt "github.com/allocsim/allocsim/internal/resulttest"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/sim/result"
)

func repacked(r *result.Run) { r.Estimate, r.Repacked = true, true }

func TestFinding(t *testing.T) {
	two, small := rt.On("two"), rt.Device("npu", 64)
	limited := func(r *result.Run) { r.LimitBytes = new(r.CapacityBytes / 2) }
	for _, test := range []struct {
		name string
		runs []result.Run
		want string
	}{
		{"nothing", nil, "There are no runs."},
		{
			"one run", []result.Run{rt.Run("a", 100)},
			"On job, a completes with a peak footprint of 100 MiB, the lower bound itself.",
		},
		{
			"one failure", []result.Run{rt.Run("a", 70, rt.OOM)},
			"On job, a ran out of memory at a request for 8 MiB. Allow more memory with --capacity or --hw. " +
				"To find the least memory that each policy needs, run \"simulate fit\" on the trace.",
		},
		{
			"a saving with its cost", []result.Run{rt.Run("a", 150, rt.Baseline, rt.Takes(0)), rt.Run("b", 120, rt.Takes(250))},
			"On job, b has the smallest peak footprint: 120 MiB, 20.0% above the lower bound. " +
				"That is 20.0% below the recorded allocator. It takes 25.0% more modelled time than the fastest policy.",
		},
		{
			"a failed run does not win by stopping early", []result.Run{rt.Run("a", 70, rt.OOM, rt.Baseline), rt.Run("b", 120), rt.Run("c", 120)},
			"On job, b and c share the smallest peak footprint: 120 MiB, 20.0% above the lower bound. a (the recorded allocator) ran out of memory.",
		},
		{
			"moving data is set apart", []result.Run{rt.Run("a", 120), rt.Run("b", 101, rt.Moves)},
			"On job, a has the smallest peak footprint without moving data: 120 MiB, 20.0% above the lower bound. " +
				"b reaches 101 MiB by moving 1 GiB of live data.",
		},
		{
			"only a yardstick completes", []result.Run{rt.Run("a", 70, rt.OOM), rt.Run("plan", 101, rt.Future)},
			"On job, plan completes by knowing the future with a peak footprint of 101 MiB, 1.0% above the lower bound. a ran out of memory.",
		},
		{
			"a repacked run does not beat the baseline", []result.Run{rt.Run("a", 150, rt.Baseline), rt.Run("b", 120, repacked), rt.Run("c", 130, repacked)},
			"On job, b has the smallest peak footprint: 120 MiB, 20.0% above the lower bound. " +
				"The recorded allocator (150 MiB) is not ranked, as it alone resumed from the recorded layout; --repack starts it like the others. 2 of the 3 runs are estimates.",
		},
		{
			"all fail", []result.Run{rt.Run("a", 70, rt.OOM), rt.Run("b", 70, rt.OOM)},
			"On job, every run ran out of memory. Allow more memory with --capacity or --hw. " +
				"To find the least memory that each policy needs, run \"simulate fit\" on the trace.",
		},
		{
			"several cases",
			[]result.Run{
				rt.Run("a", 110), rt.Run("b", 120), rt.Run("c", 101, rt.Moves),
				rt.Run("a", 130, two), rt.Run("b", 70, two, rt.OOM), rt.Run("c", 140, two, rt.Moves),
			},
			"Without moving data, a has the smallest peak footprint in both cases. It lies 10.0% to 30.0% above the lower bound. " +
				"Moving data does better in 1 of 2 cases: there, c lies 1.0% above the lower bound. 1 of 6 runs ran out of memory.",
		},
		{
			"a lone ordinary policy wins nothing",
			[]result.Run{rt.Run("a", 110), rt.Run("b", 101, rt.Moves), rt.Run("a", 70, two, rt.OOM), rt.Run("b", 102, two, rt.Moves)},
			"Without moving data, a lies 10.0% above the lower bound where it completes. " +
				"Moving data does better in both cases: there, b lies 1.0% to 2.0% above the lower bound. 1 of 4 runs ran out of memory.",
		},
		{
			"a draw is not a win",
			[]result.Run{rt.Run("a", 110), rt.Run("b", 120), rt.Run("a", 140, two), rt.Run("b", 120, two)},
			"b and a each have the smallest peak footprint in 1 of 2 cases. b lies 20.0% above the lower bound.",
		},
		{
			"a tie in every case is shared",
			[]result.Run{rt.Run("a", 110), rt.Run("b", 110), rt.Run("a", 120, two), rt.Run("b", 120, two)},
			"a and b share the smallest peak footprint in both cases. a lies 10.0% to 20.0% above the lower bound.",
		},
		{
			"a tie in one case is owned up to",
			[]result.Run{rt.Run("a", 110), rt.Run("b", 110), rt.Run("a", 120, two), rt.Run("b", 130, two)},
			"a has or shares the smallest peak footprint in both cases. It lies 10.0% to 20.0% above the lower bound.",
		},
		{
			"the baseline is not set against itself",
			[]result.Run{rt.Run("a", 110, rt.Baseline), rt.Run("b", 120), rt.Run("a", 110, two, rt.Baseline), rt.Run("b", 130, two)},
			"a has the smallest peak footprint in both cases. It lies 10.0% above the lower bound.",
		},
		{
			"a limit that stops all is named as the cause", []result.Run{rt.Run("a", 70, rt.OOM, limited), rt.Run("b", 70, rt.OOM, limited)},
			"On job, every run ran out of memory. Raise the limit with --limit SIZE, or lift it with --limit none. " +
				"To find the least memory that each policy needs, run \"simulate fit\" on the trace.",
		},
		{
			"without kernels, devices are not said to be as fast",
			[]result.Run{rt.Run("a", 110, rt.Takes(0)), rt.Run("a", 110, rt.Takes(0), rt.Device("l4", 200))},
			"On job, every completed run takes 1.00 s of modelled time. " +
				"The trace has no kernels, so this compares only the allocator's time, not the speed of the devices.",
		},
		{
			"with kernels, they are compared",
			[]result.Run{rt.Run("a", 110, rt.Takes(0), rt.Computes), rt.Run("a", 110, rt.Takes(500), rt.Computes, rt.Device("l4", 200))},
			"On job, modelled time ranges from 1.00 s (a · h200) to 1.50 s (a · l4).",
		},
		{
			"with SRAM a small footprint is no merit",
			[]result.Run{rt.Run("a", 30, small, rt.Spills(90), rt.Takes(900)), rt.Run("b", 64, small, rt.Spills(40), rt.Takes(200))},
			"On job, modelled time ranges from 1.20 s (b, spilling 40 MiB) to 1.90 s (a, spilling 90 MiB).",
		},
	} {
		assert.Equal(t, test.want, studyFinding(study.New(test.runs)).String(), test.name)
	}
}
