package analysis_test

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/analysis"
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

type recordings = map[int]*trace.Trace

// openScales opens the files whose names a pattern gives for some scales.
func openScales(t *testing.T, pattern string, scales ...int) recordings {
	t.Helper()
	opened := recordings{}
	for _, scale := range scales {
		var err error
		opened[scale], err = trace.Open(fmt.Sprintf(pattern, scale), trace.Options{})
		require.NoError(t, err)
	}
	return opened
}

// scriptScales makes a job's traces at some scales.
func scriptScales(t *testing.T, job func(n int) string, scales ...int) recordings {
	t.Helper()
	made := recordings{}
	for _, scale := range scales {
		made[scale] = simtest.Trace(t, job(scale))
	}
	return made
}

func assertPredicts(t *testing.T, pattern string, from, to []int, requested, reserved float64) {
	t.Helper()
	small := openScales(t, pattern, from...)
	for scale, recorded := range openScales(t, pattern, to...) {
		predicted, err := analysis.Scale(t.Context(), small, scale)
		require.NoError(t, err)
		run := simtest.Replay(t, "torch", sim.Config{Trace: predicted}).Run
		assert.True(t, run.Estimate)
		assert.InEpsilon(t, int64(recorded.Summary.PeakRequested), run.PeakRequestedBytes, requested, recorded.Name)
		assert.InEpsilon(t, int64(recorded.Recorded.PeakPoolBytes), run.PeakPoolBytes, reserved, recorded.Name)
		t.Logf("%s: requested %+.3f%%, reserved %+.3f%%", recorded.Name,
			100*(float64(run.PeakRequestedBytes)/float64(recorded.Summary.PeakRequested)-1),
			100*(float64(run.PeakPoolBytes)/float64(recorded.Recorded.PeakPoolBytes)-1))
	}
}

func TestScalePredictsLargerBatches(t *testing.T) {
	assertPredicts(t, testenv.Shared(t, "recordings/batch/batch_gpt2.b%d.pickle.zst"), []int{2, 4}, []int{16, 24}, 0.02, 0.03)
	assertPredicts(t, testenv.Shared(t, "recordings/batch/batch_resnet.b%d.pickle.zst"), []int{2, 4}, []int{16, 24}, 0.02, 0.08)
}

// The files in testdata/scale are from tools/record/largest.sh, on an H200 with PyTorch 2.11.0.
func TestScalePredictsASquare(t *testing.T) {
	const pattern = "testdata/scale/attention.%d.pickle.zst"
	assertPredicts(t, pattern, []int{256, 512, 768}, []int{2048, 4096}, 0.02, 0.03)

	_, err := analysis.Scale(t.Context(), openScales(t, pattern, 256, 512), 2048)
	require.ErrorContains(t, err, "add a third recording")
}

func TestLargestScaleIsTheOneThatRanOnTheGPU(t *testing.T) {
	text, err := os.ReadFile("testdata/scale/largest.csv")
	require.NoError(t, err)
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	require.NoError(t, err)
	device, err := hw.Load("h200")
	require.NoError(t, err)
	small := map[string][]int{"vit": {8, 16}, "bert": {2, 4}, "densenet": {8, 16}, "attention": {256, 512, 768}}
	for _, row := range rows[1:] {
		workload, policy, named, size, completed := row[0], row[1], row[2], row[3], row[4]
		require.Equal(t, strconv.FormatBool(size == named), completed, row)
		if size != named {
			continue
		}
		found, err := analysis.LargestScale(t.Context(), analysis.ScaleQuestion{
			Recordings: openScales(t, "testdata/scale/"+workload+".%d.pickle.zst", small[workload]...),
			Config:     sim.Config{Policy: simtest.Spec(t, policy), Hardware: device},
		})
		require.NoError(t, err)
		assert.Equal(t, named, strconv.Itoa(*found[0].LargestScale), row)
	}
}

// steps is a job with a constant, a proportional, an offset and, if asked for, a square tensor.
func steps(count int, square bool) func(int) string {
	return func(n int) string {
		step := fmt.Sprintf("alloc x %d; alloc y %d; alloc g 8192; free x; free y; free g;", 4096*n, 100*n+7000)
		if square {
			step = fmt.Sprintf("alloc s %d; %s free s;", 64*(n+1)*(n+1), step)
		}
		return "alloc w 8192;" + strings.Repeat(step, count)
	}
}

func sizesOf(t *trace.Trace) (sizes []units.Bytes) {
	for _, block := range t.Start.Blocks {
		sizes = append(sizes, block.Size)
	}
	for batch := range t.Batches() {
		for _, e := range batch.Events {
			if e.Op == trace.Alloc {
				sizes = append(sizes, e.Size)
			}
		}
	}
	return sizes
}

func TestScaleRecoversEverySize(t *testing.T) {
	short, long, squared := steps(3, false), steps(1500, false), steps(3, true)
	withExtras := func(n int) string { return strings.ReplaceAll(long(n), "free g;", "free g; alloc t 9GiB; free t;") }
	for name, c := range map[string]struct {
		from recordings
		want func(int) string
	}{
		"a line":                             {scriptScales(t, short, 2, 4), short},
		"scales in no whole ratio":           {scriptScales(t, short, 3, 7), short},
		"a square":                           {scriptScales(t, squared, 8, 16, 24), squared},
		"more recordings than needed":        {scriptScales(t, squared, 8, 16, 24, 32), squared},
		"more steps at the smaller scale":    {recordings{2: simtest.Trace(t, long(2)), 4: simtest.Trace(t, short(4))}, short},
		"more steps at the larger scale":     {recordings{2: simtest.Trace(t, short(2)), 4: simtest.Trace(t, long(4))}, long},
		"workspaces in one of two long runs": {recordings{2: simtest.Trace(t, withExtras(2)), 4: simtest.Trace(t, long(4))}, long},
	} {
		for _, scale := range []int{1, 100} {
			predicted, err := analysis.Scale(t.Context(), c.from, scale)
			require.NoError(t, err, name)
			assert.Equal(t, sizesOf(simtest.Trace(t, c.want(scale))), sizesOf(predicted), name)
		}
	}
}

func TestScalePairsStartingBlocksInAnyOrder(t *testing.T) {
	from := scriptScales(t, steps(2, false), 2, 4)
	for scale, sizes := range map[int][]units.Bytes{2: {200, 100, 200}, 4: {400, 200, 200}} {
		header := from[scale].Header
		for _, size := range sizes {
			header.Start.Blocks = append(header.Start.Blocks, trace.Block{Size: size})
		}
		var err error
		from[scale], err = trace.New(&header, func(yield func(*trace.Batch, error) bool) {
			yield(&trace.Batch{Events: []trace.Event{{Op: trace.Alloc, Slot: 3, Size: 8}}}, nil)
		})
		require.NoError(t, err)
	}
	predicted, err := analysis.Scale(t.Context(), from, 8)
	require.NoError(t, err)
	assert.ElementsMatch(t, []units.Bytes{800, 400, 200, 8}, sizesOf(predicted))
}

func TestScaleRefuses(t *testing.T) {
	vit, bert := openScales(t, "testdata/scale/vit.%d.pickle.zst", 8, 16), openScales(t, "testdata/scale/bert.%d.pickle.zst", 2, 4)
	for want, from := range map[string]recordings{
		"two sizes or more":    {8: vit[8]},
		"different programs":   {2: bert[2], 4: vit[16]},
		"check the sizes":      {16: vit[8], 8: vit[16]},
		"at one size":          {8: vit[8], 16: vit[8]},
		"must be between 1":    {0: vit[8], 16: vit[16]},
		"ran out of memory":    scriptScales(t, func(n int) string { return steps(2, false)(n) + "alloc z 1GiB failed" }, 2, 4),
		"grow faster than the": {8: vit[8], 12: vit[16]},
	} {
		_, err := analysis.Scale(t.Context(), from, 32)
		assert.ErrorContains(t, err, want)
	}
}

func TestAPredictionStaysAnEstimateWhenSaved(t *testing.T) {
	predicted, err := analysis.Scale(t.Context(), scriptScales(t, steps(2, false), 2, 4), 8)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "8.parquet")
	_, err = trace.Save(predicted, path)
	require.NoError(t, err)
	saved, err := trace.Open(path, trace.Options{})
	require.NoError(t, err)
	run := simtest.Replay(t, "tlsf", sim.Config{Trace: saved}).Run
	assert.True(t, run.Estimate)
	assert.Contains(t, strings.Join(run.Warnings, " "), "0.0% of the requests")
}

func TestLargestScaleUsesTheMemoryGiven(t *testing.T) {
	job := func(n int) string { return fmt.Sprintf("alloc w 20MiB; alloc x %dMiB", 2*n) }
	for capacity, want := range map[units.Bytes]*int{100 * units.MiB: new(40), 22 * units.MiB: new(1), 20 * units.MiB: nil} {
		found, err := analysis.LargestScale(t.Context(), analysis.ScaleQuestion{
			Recordings: scriptScales(t, job, 2, 4), Config: sim.Config{Policy: simtest.Spec(t, "direct"), Capacity: capacity},
		})
		require.NoError(t, err)
		assert.Equal(t, want, found[0].LargestScale, capacity)
		assert.Equal(t, want, found[0].SafeScale, capacity)
		assert.Equal(t, want == nil, found[0].OOM, capacity)
	}
}

// withLargeSizes returns a trace's requests with each size of whole MiB multiplied by a factor.
func withLargeSizes(t *testing.T, original *trace.Trace, factor units.Bytes) *trace.Trace {
	t.Helper()
	made, err := trace.New(&trace.Header{Clock: original.Clock, Stacks: original.Stacks}, func(yield func(*trace.Batch, error) bool) {
		for batch, err := range original.Batches() {
			require.NoError(t, err)
			out := &trace.Batch{Work: batch.Work}
			for _, e := range batch.Events {
				if e.Size%units.MiB == 0 {
					e.Size *= factor
				}
				if e.Op < trace.SegmentAlloc {
					out.Events = append(out.Events, e)
				}
			}
			if !yield(out, nil) {
				return
			}
		}
	})
	require.NoError(t, err)
	return made
}

// These jobs were recorded at one size only, so the test makes the others.
func TestScaleKeepsStreamsPoolsAndCheckpoints(t *testing.T) {
	for _, name := range []string{"cuda_graphs", "graph_trees_branch", "graph_trees_train", "streams_prefetch", "fsdp_train"} {
		recorded, err := trace.Open("../scenarios/corpus/"+name+".parquet", trace.Options{})
		require.NoError(t, err)
		predicted, err := analysis.Scale(t.Context(), recordings{1: recorded, 2: withLargeSizes(t, recorded, 2)}, 7)
		require.NoError(t, err, name)
		want := simtest.Replay(t, "torch", sim.Config{Trace: withLargeSizes(t, recorded, 7)}).Run
		got := simtest.Replay(t, "torch", sim.Config{Trace: predicted}).Run
		assert.Equal(t, want.PeakRequestedBytes, got.PeakRequestedBytes, name)
		assert.Equal(t, want.PeakPoolBytes, got.PeakPoolBytes, name)
	}
}

func TestScaleGivesARestoredBlockItsSavedSize(t *testing.T) {
	// The restore at size 2 is of a constant block, which would give the one at size 4 a law of its own.
	job := func(n int) string {
		return steps(5, false)(n) + fmt.Sprintf("alloc a %dMiB pool=1 address=0x1000 saved; free a;", n) +
			"alloc a 4MiB pool=1 address=0x1000 restored; alloc b 1KiB pool=1 address=0x9000000 restored"
	}
	predicted, err := analysis.Scale(t.Context(), scriptScales(t, job, 2, 4), 16)
	require.NoError(t, err)
	for batch := range predicted.Batches() {
		a, b := batch.Events[len(batch.Events)-2], batch.Events[len(batch.Events)-1]
		assert.Equal(t, trace.Event{Op: trace.Alloc, Slot: a.Slot, Size: 16 * units.MiB, Pool: 1, Address: 0x1000, Place: model.Restored}, a)
		assert.Equal(t, trace.Event{Op: trace.Alloc, Slot: b.Slot, Size: units.KiB, Pool: 1}, b, "a recorded address does not hold at another size")
	}
}

func TestScaleWarnsIfTheTemplateStopsBeforeThePeak(t *testing.T) {
	// As an optimizer's state does, s stays from the first step on, so the peak comes in the second.
	job := func(count, n int) *trace.Trace {
		step := fmt.Sprintf("alloc x %d; alloc y 100; free x; free y;", 4096*n)
		return simtest.Trace(t, "alloc w 8192;"+step+"alloc s 8192;"+strings.Repeat(step, count-1))
	}
	for count, warns := range map[int]bool{1: true, 2: false} {
		predicted, err := analysis.Scale(t.Context(), recordings{2: job(3, 2), 4: job(count, 4)}, 8)
		require.NoError(t, err)
		assert.Equal(t, warns, strings.Contains(strings.Join(predicted.Warnings, " "), "may be too low"), count)
	}
}

func TestAPredictionKeepsWhatIsKnownOfTheJob(t *testing.T) {
	from := scriptScales(t, steps(2, false), 2, 4)
	from[4].Recorded.Job.Vendor, from[4].Recorded.DeviceBytes = model.AMD, 24*units.GiB
	predicted, err := analysis.Scale(t.Context(), from, 8)
	require.NoError(t, err)
	assert.Equal(t, model.AMD, predicted.Recorded.Job.Vendor)
	assert.Equal(t, 24*units.GiB, predicted.Recorded.DeviceBytes)
}

func TestAPredictedRequestIsNeverCutToTheLargestSize(t *testing.T) {
	job := scriptScales(t, func(n int) string { return fmt.Sprintf("alloc a %dTiB; free a", n) }, 2, 4)
	predicted, err := analysis.Scale(t.Context(), job, 1<<20)
	require.NoError(t, err)
	assert.Equal(t, units.MaxBytes, predicted.Summary.PeakRequested)
	_, err = analysis.Scale(t.Context(), job, 1<<20+1)
	require.ErrorContains(t, err, "a request would be above 1 EiB")
}

func TestLargestScaleTakesTheRecordedDevicesMemory(t *testing.T) {
	from := scriptScales(t, func(n int) string { return fmt.Sprintf("alloc x %dGiB", n) }, 2, 4)
	from[4].Recorded.Hardware, from[4].Recorded.DeviceBytes = "Tesla T4", 15*units.GiB
	found, err := analysis.LargestScale(t.Context(), analysis.ScaleQuestion{Recordings: from, Config: sim.Config{Policy: simtest.Spec(t, "direct")}})
	require.NoError(t, err)
	assert.Equal(t, 14, *found[0].LargestScale)
	assert.NotContains(t, strings.Join(found[0].Warnings, " "), "h200")
}
