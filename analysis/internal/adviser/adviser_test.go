package adviser

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/script"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

func open(t *testing.T, path string) *trace.Trace {
	t.Helper()
	opened, err := trace.Open(path, trace.Options{})
	require.NoError(t, err)
	return opened
}

func recording(t *testing.T, name string) *trace.Trace {
	t.Helper()
	return open(t, testenv.Shared(t, "recordings/torch/"+name+".pickle.zst"))
}

func wrappedOOM(t *testing.T) *trace.Trace {
	t.Helper()
	return open(t, testenv.Root("scenarios", "traces", "llama_lora.wrapped-oom.pickle.zst"))
}

func ask(t *testing.T, q advice.Question) advice.Advice {
	t.Helper()
	q.Jobs = max(q.Jobs, 2)
	answer, err := Advise(t.Context(), q)
	require.NoError(t, err)
	return answer
}

func policiesOf(settings []advice.Setting) (specs []string) {
	for _, s := range settings {
		specs = append(specs, s.Policy)
	}
	return specs
}

func TestAWrappedSnapshotGetsItsCure(t *testing.T) {
	question := advice.Question{Config: sim.Config{Trace: wrappedOOM(t), Limit: 5788663808}}
	answer := ask(t, question)
	assert.Equal(t, advice.Fragmented, answer.Verdict)
	assert.Equal(t, "train/workloads.py:33 in loss_of", *answer.PinningBlocks[0].Source)
	assert.Equal(t, []string{"torch:max_split_size_mb:64", "torch:expandable_segments:True"}, policiesOf(answer.Recommendations))
	assert.Equal(t, "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True", answer.Recommendations[1].Env)
	assert.Equal(t, &advice.Verified{Allocations: 1014, MatchingAddresses: 1014}, answer.Verify)

	question.Jobs = 7
	one, _ := json.Marshal(answer)
	other, _ := json.Marshal(ask(t, question))
	assert.Equal(t, string(one), string(other))
}

func TestABracketedLimitIsNotCalledFull(t *testing.T) {
	answer := ask(t, advice.Question{Config: sim.Config{Trace: wrappedOOM(t)}})
	assert.Equal(t, advice.Fragmented, answer.Verdict)
	assert.True(t, answer.Unproven)
	assert.Less(t, answer.Memory, units.Bytes(5788663808))
	assert.Greater(t, *answer.MemoryBelow, units.Bytes(5788663808))
	assert.Contains(t, policiesOf(answer.Recommendations), "torch:expandable_segments:True")
	assert.Contains(t, strings.Join(answer.Assumptions, " "), "the Limit option")
}

func TestAFailureThatRepackingCuresIsUnproven(t *testing.T) {
	answer := ask(t, advice.Question{Config: sim.Config{Trace: wrappedOOM(t), Limit: 5600 * units.MiB}})
	assert.Equal(t, advice.Fragmented, answer.Verdict)
	assert.True(t, answer.Unproven)
	require.NotEmpty(t, answer.Recommendations)
	for _, s := range answer.Recommendations {
		assert.Less(t, s.Safe, answer.Current.Safe)
	}
}

func TestACardThatRanOut(t *testing.T) {
	assert.Equal(t, advice.Fragmented, ask(t, advice.Question{Config: sim.Config{Trace: recording(t, "gpt2_card_full.default")}}).Verdict)

	full := ask(t, advice.Question{Config: sim.Config{Trace: recording(t, "gpt2_card_full.expandable")}})
	assert.Equal(t, advice.Full, full.Verdict)
	assert.Empty(t, full.Recommendations)
	assert.Equal(t, full.Live+*full.FailedRequest-full.Memory, *full.Shortfall)
}

type realRun struct {
	Conf  string      `json:"alloc_conf"`
	Limit units.Bytes `json:"limit_bytes"`
	OOM   *string     `json:"ended_in_oom"`
}

func TestTheFirstRecommendationWorksUnderATightLimit(t *testing.T) {
	for _, workload := range []string{"churn", "gpt2_train", "llama_decode", "llama_lora", "moe_train", "resnet50_train"} {
		var limit units.Bytes
		var ranOut []string
		for _, path := range testenv.SharedGlob(t, "recordings/torch/"+workload+".*.tight.json") {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			var run realRun
			require.NoError(t, json.Unmarshal(text, &run))
			if limit = run.Limit; run.OOM != nil {
				ranOut = append(ranOut, simtest.Spec(t, "torch:"+run.Conf).String())
			}
		}
		config := sim.Config{Trace: recording(t, workload+".default"), Limit: limit}
		answer := ask(t, advice.Question{Config: config})
		assert.Contains(t, strings.Join(answer.Cautions, " "), "max_split_size_mb:128", workload)
		if len(ranOut) == 0 {
			assert.Equal(t, advice.Fits, answer.Verdict, workload)
			assert.Empty(t, answer.Recommendations, workload)
			continue
		}
		require.NotEmpty(t, answer.Recommendations, workload)
		assert.NotContains(t, ranOut, answer.Recommendations[0].Policy, workload)
		for _, s := range answer.Recommendations {
			assert.False(t, simtest.Replay(t, s.Policy, config).Run.OOM, s.Policy)
		}
	}
}

func TestAJAXFailureNeedsItsSize(t *testing.T) {
	config := sim.Config{Trace: open(t, testenv.Shared(t, "recordings/jax/train.growth-oom.xplane.pb.zst"))}
	assert.True(t, ask(t, advice.Question{Config: config}).Unproven)

	sized := ask(t, advice.Question{Config: config, Request: 3912 * units.MiB})
	assert.False(t, sized.Unproven)
	assert.Equal(t, advice.Fragmented, sized.Verdict)
	assert.Contains(t, policiesOf(sized.Recommendations), "bfc")
	assert.Equal(t, advice.Full, ask(t, advice.Question{Config: config, Request: 5 * units.GiB}).Verdict)
}

// pinned leaves a small block in the middle of a segment that is needed whole.
const pinned = "alloc big 600MiB; free big; alloc pin 20MiB; alloc again 600MiB"

func TestAFullJobShowsItsPeakBySourceLine(t *testing.T) {
	library := trace.Frame{File: `C:\venv\Lib\site-packages\torch\optim\adam.py`, Line: 9, Function: "step"}
	header := trace.Header{
		Stacks: [][]trace.Frame{{{File: "malloc.cpp"}, library, {File: "train.py", Line: 3, Function: "main"}}, {library}},
		Start:  trace.Start{Blocks: []trace.Block{{Size: 100 * units.MiB, Stack: 1}, {Size: 50 * units.MiB, Stack: 2}, {Size: 100 * units.MiB, Stack: 1}}},
	}
	job, err := script.Parse(header, pinned+"; alloc last 300MiB")
	require.NoError(t, err)
	answer := ask(t, advice.Question{Config: sim.Config{Trace: job, Capacity: 1000 * units.MiB}})
	assert.Equal(t, advice.Full, answer.Verdict)
	assert.Equal(t, 170*units.MiB, *answer.Shortfall)
	assert.Equal(t, []units.Bytes{600 * units.MiB, 270 * units.MiB, 850 * units.MiB, 580 * units.MiB},
		[]units.Bytes{*answer.FailedRequest, answer.Live, answer.Reserved, answer.LargestHole}, "the failure comes before the peak")
	assert.Equal(t, []advice.Holder{
		{ID: new("again"), Bytes: 600 * units.MiB, Blocks: 1},
		{ID: new("last"), Bytes: 300 * units.MiB, Blocks: 1},
		{Source: new("train.py:3 in main"), Bytes: 200 * units.MiB, Blocks: 2},
		{Source: new(library.File + ":9 in step"), Bytes: 50 * units.MiB, Blocks: 1},
		{ID: new("pin"), Bytes: 20 * units.MiB, Blocks: 1},
	}, answer.LargestHolders)
}

func TestMemoryOutsideTheAllocatorComesOffTheDevice(t *testing.T) {
	l4, err := hw.Load("l4")
	require.NoError(t, err)
	config := sim.Config{Trace: simtest.Trace(t, pinned), Hardware: l4}
	assert.Equal(t, advice.Fits, ask(t, advice.Question{Config: config}).Verdict)

	answer := ask(t, advice.Question{Config: config, Outside: new(l4.TotalBytes - units.GiB)})
	assert.Equal(t, advice.Fragmented, answer.Verdict)
	assert.Equal(t, units.GiB, answer.Memory)
	assert.Equal(t, []advice.Pin{{ID: "pin", Size: 20 * units.MiB, Pinned: 580 * units.MiB}}, answer.PinningBlocks)

	_, err = Advise(t.Context(), advice.Question{Config: config, Outside: new(24 * units.GiB)})
	require.ErrorContains(t, err, "leaves it no memory")
}

func TestARecommendationKeepsTheJobsFractionAndAllocator(t *testing.T) {
	answer := ask(t, advice.Question{Config: sim.Config{
		Trace: simtest.Trace(t, pinned), Capacity: 2 * units.GiB, Policy: simtest.Spec(t, "torch-npu:per_process_memory_fraction:0.5"),
	}})
	assert.Equal(t, units.GiB, answer.Memory)
	require.NotEmpty(t, answer.Recommendations)
	assert.Regexp(t, `^PYTORCH_NPU_ALLOC_CONF=[^,]+,per_process_memory_fraction:0.5$`, answer.Recommendations[0].Env)
}

func TestTheSimplestOfEqualSettingsComesFirst(t *testing.T) {
	setting := func(need units.Bytes, elapsed units.Nanos, keys ...string) *trial {
		return &trial{Setting: advice.Setting{Policy: strings.Join(keys, "+"), Safe: need}, elapsed: elapsed, keys: keys}
	}
	var order []string
	for _, s := range rank([]*trial{
		setting(2000, 1, "poor"), setting(1000, 1, "x", "y"), nil, setting(1001, 9, "slow"), setting(1005, 2, "fast"), setting(1000, 1, "fast", "z"),
	}) {
		order = append(order, s.Policy)
	}
	assert.Equal(t, []string{"fast", "slow", "x+y", "poor"}, order)
}

// The line that a user pastes must give the very policy that was replayed.
func TestEveryPyTorchLineDeploysItsPolicy(t *testing.T) {
	for current, kept := range map[string]string{
		"torch:large_segment_size_mb:30,max_split_size_mb:100,roundup_power2_divisions:[256:2,>:8]": "torch:",
		"torch:tie_break=age,per_process_memory_fraction:0.5,expandable_segments:True":              "torch:tie_break=age,",
		"torch-npu:padding=0,page_size:1g":                                                          "torch-npu:padding=0,",
	} {
		a := adviser{Question: advice.Question{Config: sim.Config{Trace: simtest.Trace(t, pinned), Policy: simtest.Spec(t, current)}}}
		require.NoError(t, a.choosePolicy(t.Context()))
		for _, alternative := range slices.Concat(a.tuning.Groups...) {
			if alternative.Policy != "" {
				continue
			}
			c, err := a.candidateOf(alternative)
			require.NoError(t, err)
			_, conf, _ := strings.Cut(c.Line, "_ALLOC_CONF=")
			assert.Equal(t, simtest.Spec(t, kept+strings.Trim(conf, "'")).String(), c.spec.String())
			assert.Empty(t, c.spec.Notes())
			assert.NotContains(t, c.search.Config.Policy.String(), "fraction")
		}
	}
}

// tunable is a user's own policy that says what can be set.
type tunable struct {
	Pooled bool `option:"pooled"`
}

func (tunable) Tuning(model.Job) api.Tuning {
	return api.Tuning{Groups: [][]api.Alternative{{{Line: "POOLED=0", Settings: []api.Setting{{Key: "pooled", Value: false}}}}}}
}

func init() {
	policies.Register(policies.Definition[tunable]{Name: "tunable", Defaults: tunable{Pooled: true}, New: func(env policies.Env, o tunable) (policies.Policy, error) {
		spec, _ := policies.Parse(map[bool]string{true: "torch", false: "direct"}[o.Pooled])
		return spec.New(env)
	}})
}

func TestAUsersOwnPolicyGetsAdviceThroughItsOptions(t *testing.T) {
	answer := ask(t, advice.Question{Config: sim.Config{Trace: simtest.Trace(t, pinned), Capacity: units.GiB, Policy: simtest.Spec(t, "tunable")}})
	require.Equal(t, []string{"tunable:pooled=false"}, policiesOf(answer.Recommendations))
	assert.Equal(t, "POOLED=0", answer.Recommendations[0].Env)
}
