package adviser

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/analysis/internal/message"
	"github.com/allocsim/allocsim/analysis/internal/origin"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

func textOf(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func askOfText(t *testing.T, text string, q advice.Question) advice.Advice {
	t.Helper()
	var err error
	q.Message, err = message.Read(strings.NewReader(text))
	require.NoError(t, err)
	return ask(t, q)
}

func TestAMessageGetsItsVerdictByArithmetic(t *testing.T) {
	text := textOf(t, "testdata/oom-message-fragmented.txt")
	answer := askOfText(t, text, advice.Question{})
	assert.Equal(t, advice.Fragmented, answer.Verdict)
	assert.Equal(t, []units.Bytes{4 * units.GiB, 13 * units.GiB, 9 * units.GiB}, []units.Bytes{answer.Live, answer.Memory, answer.Causes[0].Bytes})
	assert.Regexp(t, `PYTORCH_HIP_ALLOC_CONF=max_split_size_mb:.*before ROCm 7.0`, answer.Causes[0].Cure)
	assert.Regexp(t, `cannot show.*_record_memory_history`, said(answer))
	assert.Contains(t, strings.Join(answer.Remedies, " "), "3 GiB of the device is taken outside")

	for capacity, verdict := range map[units.Bytes]advice.Verdict{11 * units.GiB: advice.Full, 20 * units.GiB: advice.Fragmented, 24 * units.GiB: advice.Fits} {
		assert.Equal(t, verdict, askOfText(t, text, advice.Question{Config: sim.Config{Capacity: capacity}}).Verdict, capacity)
	}
	roomy := askOfText(t, strings.NewReplacer("0 bytes", "20.00 GiB", "16.00", "40.00").Replace(text), advice.Question{})
	assert.Equal(t, advice.Fragmented, roomy.Verdict)
	assert.Contains(t, said(roomy), "something else refused it")
}

func TestAMessageCanPointOutsideTheAllocator(t *testing.T) {
	const start = "CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 80.00 GiB total capacity; 7.00 GiB already allocated; "
	for end, cause := range map[string]string{
		"60.00 GiB free; 7.50 GiB reserved in total by PyTorch)":  "the driver refused 2 GiB although the device had 60 GiB free",
		"60.00 GiB free; 10.00 GiB reserved in total by PyTorch)": "the driver refused 2 GiB although the device had 60 GiB free",
		"0 bytes free; 8.00 GiB reserved in total by PyTorch)":    "Other processes or libraries hold 72 GiB",
	} {
		answer := askOfText(t, start+end, advice.Question{})
		assert.Contains(t, answer.Causes[0].Summary, cause)
		assert.NotContains(t, answer.Causes[0].Cure, "smaller batch")
	}
}

func TestAnUntriedCureIsNeverAnEmptyLine(t *testing.T) {
	spec, err := policies.Parse("torch:expandable_segments=true")
	require.NoError(t, err)
	answer := askOfText(t, textOf(t, "testdata/oom-message-fragmented.txt"), advice.Question{Config: sim.Config{Policy: spec}})
	assert.Regexp(t, `ALLOC_CONF=\S*expandable_segments:True`, answer.Causes[0].Cure)
}

func TestADumpShowsItsHoles(t *testing.T) {
	answer := askOfText(t, textOf(t, "testdata/bfc-dump.log"), advice.Question{})
	assert.Equal(t, advice.Fragmented, answer.Verdict)
	assert.Equal(t, []units.Bytes{4 * units.GiB, 2 * units.GiB, 3 * units.GiB}, []units.Bytes{answer.Reserved - answer.Live, answer.LargestHole, *answer.FailedRequest})
	assert.Contains(t, answer.Causes[0].Cure, "TF_GPU_ALLOCATOR=cuda_malloc_async")
}

func TestASummaryGetsNoVerdict(t *testing.T) {
	_, err := message.Read(strings.NewReader(textOf(t, "testdata/memory-summary.txt")))
	require.Error(t, err)
	assert.Regexp(t, `memory_summary\(\), with 8000 MiB allocated.*no verdict.*_record_memory_history`, err.Error())
}

func TestEveryRealMessageAgreesWithItsRecording(t *testing.T) {
	messages := 0
	for _, path := range testenv.SharedGlob(t, "recordings/*/*.json") {
		var run realRun
		if json.Unmarshal([]byte(textOf(t, path)), &run) != nil || run.OOM == nil {
			continue
		}
		messages++
		name, answer := strings.TrimSuffix(path, ".json"), askOfText(t, *run.OOM, advice.Question{})
		if filepath.Base(filepath.Dir(path)) == "jax" {
			assert.True(t, answer.Undecided, name)
			logged := askOfText(t, textOf(t, name+".log")+*run.OOM, advice.Question{})
			assert.Equal(t, advice.Fragmented, logged.Verdict, name)
			assert.EqualValues(t, 4102031360, *logged.FailedRequest, name)
			assert.Contains(t, logged.Causes[0].Cure, "XLA_PYTHON_CLIENT", name)
			assert.NotEmpty(t, logged.LargestHolders, name)
			continue
		}
		replay := adviser{Question: advice.Question{Config: sim.Config{Trace: open(t, name+".pickle.zst"), Limit: run.Limit}}}
		replayed := diagnosed(t, &replay)
		assert.Equal(t, replayed.Verdict, answer.Verdict, name)
		assert.InEpsilon(t, float64(replayed.Reserved), float64(answer.Reserved), 0.01, name)
		assert.InEpsilon(t, float64(replayed.Live+replayed.Accounting.Rounding), float64(answer.Live), 0.01, name)
		if strings.HasSuffix(name, "idle_graph_pool") {
			assert.Equal(t, advice.KindIdlePool, answer.Causes[0].Kind)
		}
	}
	assert.GreaterOrEqual(t, messages, 21)
}

// diagnosed goes as far as the verdict, without the search for settings.
func diagnosed(t *testing.T, a *adviser) advice.Advice {
	t.Helper()
	a.sources = origin.SourcesOf(a.Config.Trace)
	require.NoError(t, a.choosePolicy(t.Context()))
	require.NoError(t, a.diagnose(t.Context()))
	require.NoError(t, a.followAddresses(t.Context()))
	return a.Advice
}

func TestADumpWithoutItsLimitSaysWhatWasAssumed(t *testing.T) {
	text, _, _ := strings.Cut(textOf(t, "testdata/bfc-dump.log"), "Limit:")
	answer := askOfText(t, text, advice.Question{})
	assert.True(t, answer.Unproven)
	assert.Contains(t, said(answer), "taken to be the 8 GiB that was reserved")
}

func TestARequestOfAnExabyteIsABug(t *testing.T) {
	answer := askOfText(t, `File "net.py", line 3, in pad
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate more than 1EB memory.`, advice.Question{})
	assert.Equal(t, advice.Full, answer.Verdict)
	require.Len(t, answer.Causes, 1)
	assert.Contains(t, answer.Causes[0].Summary, "shape is wrong")
	assert.Equal(t, "net.py:3 in pad", answer.Causes[0].Source)
}

func TestADumpFromROCmGetsNoneOfNVIDIAsAllocators(t *testing.T) {
	answer := askOfText(t, "I rocm_executor.cc:920] started\n"+textOf(t, "testdata/bfc-dump.log"), advice.Question{})
	assert.NotContains(t, answer.Causes[0].Cure, "async")
}
