package adviser

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

func linesOf(t *testing.T, answer advice.Advice) string {
	t.Helper()
	require.NotEmpty(t, answer.Recommendations)
	var lines []string
	for _, s := range answer.Recommendations {
		lines = append(lines, sentences(s.Env, s.Note))
	}
	return strings.Join(lines, "\n")
}

// offered returns every line that would be tried for a job.
func offered(t *testing.T, policy string, job model.Job) (lines []string) {
	t.Helper()
	for _, x := range slices.Concat(tuningOf(simtest.Spec(t, policy), job).Groups...) {
		lines = append(lines, x.Line)
	}
	return lines
}

func TestALineKeepsTheJobsOtherKeys(t *testing.T) {
	answer := askOf(t, "fraction.pickle.zst", advice.Question{})
	for line := range strings.Lines(linesOf(t, answer)) {
		assert.Contains(t, line, ",per_process_memory_fraction:0.03856")
	}
	assert.Contains(t, answer.Cautions[0], "reads only the first of")

	job := model.Job{Settings: []model.Setting{{Key: "pinned_num_register_threads", Value: "8"}, {Key: "new_key", Value: "it's"}, {Key: "max_split_size_mb", Value: "100"}}}
	assert.Equal(t, []string{
		`PYTORCH_CUDA_ALLOC_CONF='expandable_segments:True,pinned_num_register_threads:8,new_key:it'\''s,max_split_size_mb:100'`,
		`PYTORCH_CUDA_ALLOC_CONF='expandable_segments:True,pinned_num_register_threads:8,new_key:it'\''s'`,
	}, offered(t, "torch:max_split_size_mb:100", job)[:2])
}

func TestALineSuitsTheJobsReleaseAndVendor(t *testing.T) {
	for file, lacks := range map[string]string{
		"torch20_layout.pickle.zst": "expandable_segments|max_non_split_rounding_mb",
		"xpu.pickle.zst":            "CUDA|max_split|garbage|roundup|backend",
	} {
		job := open(t, "testdata/"+file).Recorded.Job
		assert.NotRegexp(t, lacks, strings.Join(offered(t, "torch", job), " "), file)
		assert.NotRegexp(t, lacks, linesOf(t, askOf(t, file, advice.Question{})), file)
	}
	assert.Equal(t, []string{"PYTORCH_ALLOC_CONF=expandable_segments:True"}, offered(t, "torch", model.Job{Vendor: model.Intel}))
}

func TestALineThatThePlatformMayIgnoreComesLastAndSaysSo(t *testing.T) {
	answer := askOf(t, "windows-fragmented.pickle", advice.Question{})
	assert.Regexp(t, `^\S+=max_split_size_mb(?s).*expandable_segments:True .*Windows`, linesOf(t, answer))
	asJSON := askOf(t, "snapshot-as.json", advice.Question{})
	assert.Equal(t, answer.Causes, asJSON.Causes)
	assert.Equal(t, answer.Recommendations, asJSON.Recommendations)

	rocm := recordedAs(t, trace.Recorded{Job: model.Job{Vendor: model.AMD}}, pinned)
	assert.Regexp(t, `HIP_ALLOC_CONF=expandable_segments:True .*before ROCm 7.0`, linesOf(t, ask(t, advice.Question{Config: sim.Config{Trace: rocm, Capacity: units.GiB}})))
}

func TestAMemPoolIsNotToldToBeExpandable(t *testing.T) {
	assert.Empty(t, askOf(t, "pool-grow.pickle", advice.Question{}).Recommendations)
}

func TestJAXAndTensorFlowGetTheirOwnLines(t *testing.T) {
	under := func(policy string, limit units.Bytes) advice.Question {
		return advice.Question{Config: sim.Config{Policy: simtest.Spec(t, policy), Limit: limit}}
	}
	assert.NotContains(t, linesOf(t, askOf(t, "jax_old.csv", under("bfc:spatial_partitioning=false", 1000*units.MiB))), "PREALLOCATE=true")

	flag := askOf(t, "jax_flag.csv", under("bfc", 1000*units.MiB))
	assert.Regexp(t, `XLA_FLAGS="\$XLA_FLAGS --xla\w+=false" .*June 2026`, linesOf(t, flag))
	assert.Contains(t, flag.Remedies[0], "refuses to start with both")

	tensorflow := askOf(t, "tensorflow.xplane.pb", advice.Question{Config: sim.Config{Limit: 150 * units.MiB}})
	assert.Contains(t, tensorflow.Remedies[0], "TensorFlow's memory_limit")
	assert.Equal(t, []string{"TF_FORCE_GPU_ALLOW_GROWTH=false", "TF_GPU_ALLOCATOR=cuda_malloc_async", "TF_GPU_ALLOCATOR=cuda_malloc"},
		offered(t, "bfc:preallocate=false", model.Job{TensorFlow: true}))
}

func TestASettingCanBeRuledOut(t *testing.T) {
	q := advice.Question{Config: sim.Config{Trace: simtest.Trace(t, pinned), Capacity: units.GiB}}
	require.Contains(t, linesOf(t, ask(t, q)), "expandable_segments")
	q.Without = []string{"expandable_segments", "backend"}
	assert.NotRegexp(t, "expandable_segments|backend", linesOf(t, ask(t, q)))
	q.Without = []string{"expandable_segment"}
	_, err := Advise(t.Context(), q)
	require.ErrorContains(t, err, `did you mean "expandable_segments"?`)
}

// A trace that ends at its OOM is the start of one that completed with more memory, which tests the advice.
func TestAdviceFromAnOOMHoldsForTheWholeJob(t *testing.T) {
	for workload, limit := range map[string]units.Bytes{"gpt2_train": 13515620352, "llama_decode": 5283250176, "llama_lora": 5788663808, "moe_train": 11476140032} {
		answer := ask(t, advice.Question{Config: sim.Config{Trace: recording(t, workload+".default.tight"), Limit: limit}})
		require.NotEmpty(t, answer.Recommendations, workload)
		whole := sim.Config{Trace: recording(t, workload+".default"), Limit: limit}
		for _, s := range answer.Recommendations {
			assert.False(t, simtest.Replay(t, s.Policy, whole).Run.OOM, "%s with %s", workload, s.Policy)
		}
	}
}

func TestAFitThatRestsOnTheOrderOfAddressesSaysSo(t *testing.T) {
	job := open(t, testenv.Shared(t, "recordings/modern/rollout_train.default.pickle.zst"))
	assert.Contains(t, said(ask(t, advice.Question{Config: sim.Config{Trace: job, Limit: 4824498176}})), "another order")
}

func TestASettingSuitsEveryRank(t *testing.T) {
	const limit = 5_050_000_000
	var questions []advice.Question
	for _, rank := range []int{1, 0, 2, 3} {
		name := fmt.Sprint("rank", rank)
		questions = append(questions, advice.Question{
			Name: name, Jobs: 2, Config: sim.Config{Trace: open(t, testenv.Shared(t, "recordings/ranks/"+name+".pickle.zst"))},
		})
	}
	answer, err := AdviseRanks(t.Context(), questions)
	require.NoError(t, err)
	assert.Equal(t, "rank0", answer.Trace)
	require.Len(t, answer.Ranks, 4)
	assert.Equal(t, []advice.Verdict{advice.Fits, advice.Fragmented}, []advice.Verdict{answer.Ranks[0].Verdict, answer.Ranks[1].Verdict})
	require.NotEmpty(t, answer.Recommendations)
	for _, s := range answer.Recommendations {
		for _, q := range questions {
			assert.False(t, simtest.Replay(t, s.Policy, sim.Config{Trace: q.Config.Trace, Limit: limit}).Run.OOM, "%s with %s", q.Name, s.Policy)
		}
	}
}

func TestACautionSaysThatItsSettingIsLeftOut(t *testing.T) {
	answer := askOf(t, "windows-fragmented.pickle", advice.Question{})
	assert.Contains(t, answer.Cautions[0], "The popular max_split_size_mb:128 is left out: it can reserve")
}

func TestASettingWithRoomLeadsOneThatPassesByLuck(t *testing.T) {
	answer := askOf(t, "only-expandable.pickle.zst", advice.Question{})
	assert.Regexp(t, `^\S+=expandable_segments:True .*Windows.*\n\S+=backend:cudaMallocAsync .*luck`, linesOf(t, answer))
	assert.Contains(t, answer.Causes[0].Cure, "Failing that")
}

func TestTheDevicesNameTellsTheVendor(t *testing.T) {
	amd, err := hw.Load("mi300x")
	require.NoError(t, err)
	for name, config := range map[string]sim.Config{
		"recorded":    {Trace: recordedAs(t, trace.Recorded{Hardware: "AMD Radeon RX 7900 XTX"}, pinned), Capacity: units.GiB},
		"asked about": {Trace: simtest.Trace(t, pinned), Hardware: amd, Capacity: units.GiB},
	} {
		lines := linesOf(t, ask(t, advice.Question{Config: config}))
		assert.Contains(t, lines, "before ROCm 7.0", name)
		assert.NotContains(t, lines, "cudaMallocAsync", name)
	}
	profile := open(t, testenv.Shared(t, "public/other-formats/rocm-jax.xplane.pb.zst"))
	assert.Equal(t, model.AMD, profile.Recorded.Job.Vendor)
}

func TestAReleaseIsOfferedNothingThatItLacks(t *testing.T) {
	assert.Empty(t, offered(t, "torch", model.Job{OlderThan: model.Version{1, 10}}))
}
