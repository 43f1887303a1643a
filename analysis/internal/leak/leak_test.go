package leak

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/analysis/internal/origin"
	"github.com/allocsim/allocsim/internal/script"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func find(t *testing.T, job *trace.Trace) Report {
	t.Helper()
	report, err := Find(job, origin.SourcesOf(job), job.Summary.Events-1)
	require.NoError(t, err)
	return report
}

// loop is a job of some steps, each with a few layers and then what extra adds.
func loop(t *testing.T, steps int, extra func(step int) string, end string) *trace.Trace {
	t.Helper()
	text := "alloc weights 1GiB;"
	for step := range steps {
		text += "alloc input 3MiB;" + strings.Repeat("alloc a 100MiB; alloc b 70MiB; free a; free b;", 6) + extra(step) + ";free input;"
	}
	job, err := script.Parse(trace.Header{}, text+end)
	require.NoError(t, err)
	return job
}

func keep(step int) string { return fmt.Sprintf("alloc k%d 10MiB", step) }

func TestGrowthFromStepToStepIsALeak(t *testing.T) {
	for name, extra := range map[string]func(int) string{
		"kept":   keep,
		"marked": func(step int) string { return keep(step) + fmt.Sprintf("; phase ProfilerStep#%d", step) },
		"of varying size": func(step int) string {
			return fmt.Sprintf("alloc k%d %d", step, 10*units.MiB+units.Bytes(step*7%5)*1024)
		},
		"concatenated": func(step int) string {
			return fmt.Sprintf("alloc k%d %dMiB;", step, 10*step+10) + strings.Repeat(fmt.Sprintf("free k%d", step-1), min(step, 1))
		},
	} {
		for _, steps := range []int{8, 20} {
			report := find(t, loop(t, steps, extra, ""))
			assert.Len(t, report.Starts, steps, name)
			require.Len(t, report.Leaks, 1, name)
			assert.InEpsilon(t, int64(10*units.MiB), int64(report.Leaks[0].PerStep), 0.01, name)
		}
	}
	assert.Equal(t, 10*units.MiB, find(t, loop(t, 1000, keep, "")).Leaks[0].PerStep)
}

func TestALeakOfInputsThatVaryMuchIsFound(t *testing.T) {
	// The first step that counts adds a twentieth of what the others do.
	sizes := []int{40, 30, 2, 45, 38, 50, 41, 33}
	assert.Len(t, find(t, loop(t, 8, func(step int) string { return fmt.Sprintf("alloc k%d %dMiB", step, sizes[step]) }, "")).Leaks, 1)

	lazy := func(step int) string { return fmt.Sprintf("alloc k%d %d", step, 4+count(step == 4)*int(units.GiB)) }
	assert.Empty(t, find(t, loop(t, 8, lazy, "")).Leaks, "one late block among small results is no leak")
}

func count(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func TestSizesThatTwoStepsShareAreNotTakenForSteps(t *testing.T) {
	rare := func(step int) string {
		return keep(step) + strings.Repeat(";alloc r 5MiB; free r", 3*count(step == 3 || step == 9))
	}
	report := find(t, loop(t, 10, rare, ""))
	assert.Len(t, report.Starts, 10)
	assert.Len(t, report.Leaks, 1)
}

func TestOneFrameTellsStepsFromLayers(t *testing.T) {
	var text strings.Builder
	for i := range 200 {
		fmt.Fprintf(&text, "alloc w%d 4MiB site=1;", i)
	}
	for step := range 8 {
		fmt.Fprintf(&text, "%s %s site=3;", strings.Repeat("alloc a 100MiB site=2; free a;", 5), keep(step))
	}
	for function, leaks := range map[string]int{"evaluate": 1, "forward": 0} {
		var header trace.Header
		for line := range 3 {
			header.Stacks = append(header.Stacks, []trace.Frame{{File: "job.py", Line: line + 1, Function: function}})
		}
		job, err := script.Parse(header, text.String())
		require.NoError(t, err)
		assert.Len(t, find(t, job).Leaks, leaks, function)
	}
}

func TestWhatStopsGrowingOrIsReleasedIsNoLeak(t *testing.T) {
	freeAll := func(from, to int) (text string) {
		for step := from; step < to; step++ {
			text += fmt.Sprintf(";free k%d", step)
		}
		return text
	}
	for name, job := range map[string]*trace.Trace{
		"warm-up":                     loop(t, 12, func(step int) string { return strings.Repeat(keep(step), min(max(3-step, 0), 1)) }, ""),
		"a window":                    loop(t, 20, func(step int) string { return keep(step) + freeAll(max(step-8, 0), step-7) }, ""),
		"a cache released at the end": loop(t, 12, keep, freeAll(0, 12)),
		"a cache released each round": loop(t, 29, func(step int) string { return keep(step) + freeAll(step/10*10, (step+1)/10*10) }, ""),
		"a few bytes":                 loop(t, 12, func(step int) string { return fmt.Sprintf("alloc k%d 4", step) }, ""),
	} {
		assert.Empty(t, find(t, job).Leaks, name)
	}
}

func TestNoHealthyRecordingHasALeak(t *testing.T) {
	for _, pattern := range []string{"corpus/*.pickle.zst", "torch/*.default*.pickle.zst", "torch/*oom.pickle.zst", "modern/*.pickle.zst", "ranks/*.pickle.zst", "jax/*.xplane.pb.zst"} {
		for _, path := range testenv.SharedGlob(t, "recordings/"+pattern) {
			job, err := trace.Open(path, trace.Options{})
			require.NoError(t, err)
			for _, l := range find(t, job).Leaks {
				assert.Fail(t, "a leak was found", "%s: %v a step at %q", path, l.PerStep, l.Source)
			}
		}
	}
}

// A job that fails in its first forward pass has grown with each of its layers.
func TestNoPartOfAHealthyRecordingHasALeak(t *testing.T) {
	for _, name := range []string{"gpt2_train", "llama_lora", "resnet50_train", "moe_train"} {
		for _, path := range []string{"corpus/" + name, "torch/" + name + ".default"} {
			job, err := trace.Open(testenv.Shared(t, "recordings/"+path+".pickle.zst"), trace.Options{})
			require.NoError(t, err)
			for last := int64(100); last < job.Summary.Events; last += last / 8 {
				report, err := Find(job, origin.SourcesOf(job), last)
				require.NoError(t, err)
				for _, l := range report.Leaks {
					assert.Fail(t, "a leak was found", "%s up to event %d of %d, %d steps: %v a step at %q", path, last, job.Summary.Events, len(report.Starts), l.PerStep, l.Source)
				}
			}
		}
	}
}

func TestAModelThatIsBuiltAndThenCastIsNoLeak(t *testing.T) {
	job, err := trace.Open(testenv.Shared(t, "recordings/corpus/rollout_train.pickle.zst"), trace.Options{})
	require.NoError(t, err)
	for last := int64(100); last < 600; last += 25 {
		report, err := Find(job, origin.SourcesOf(job), last)
		require.NoError(t, err)
		assert.Empty(t, report.Leaks, last)
	}
}

func TestARealLeakIsFoundWithoutMarksOrStacks(t *testing.T) {
	job, err := trace.Open(testenv.Shared(t, "recordings/diagnosis/leak_logits.pickle.zst"), trace.Options{})
	require.NoError(t, err)
	for _, stacks := range []bool{true, false} {
		bare, err := trace.New(&job.Header, func(yield func(*trace.Batch, error) bool) {
			for batch := range job.Batches() {
				var kept trace.Batch
				for _, e := range batch.Events {
					if !stacks {
						e.Stack = 0
					}
					if e.Op != trace.Phase {
						kept.Events = append(kept.Events, e)
					}
				}
				if !yield(&kept, nil) {
					return
				}
			}
		})
		require.NoError(t, err)
		report := find(t, bare)
		assert.Len(t, report.Starts, 8)
		require.Len(t, report.Leaks, 1)
		assert.EqualValues(t, 205852672, report.Leaks[0].PerStep)
	}
}
