package serving_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/serving"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// configure takes settings as a SPEC has them: "block_size=4,max_num_seqs=2".
func configure(t *testing.T, traffic *serving.Traffic, policy string, blocks int, settings string) serving.Config {
	t.Helper()
	config := serving.Config{Traffic: traffic, Pool: serving.Pool{Blocks: blocks}, Settings: serving.DefaultSettings()}
	_, list, err := options.ParseSpec(":" + settings)
	require.NoError(t, err)
	require.NoError(t, options.Parse(&config.Settings, list))
	config.Policy, err = serving.ParsePolicy(policy)
	require.NoError(t, err)
	return config
}

// trafficOf has an id for each 16 tokens.
func trafficOf(t *testing.T, requests ...serving.Request) *serving.Traffic {
	traffic, err := serving.NewTraffic("test", 16, requests)
	require.NoError(t, err)
	return traffic
}

func chat(t *testing.T, settings string) *serving.Traffic {
	traffic, err := serving.Generate("chat:" + settings)
	require.NoError(t, err)
	return traffic
}

func llama(t *testing.T) *serving.Model {
	model, err := serving.OpenModel(testenv.Root("scenarios", "models", "llama-3.1-8b.json"))
	require.NoError(t, err)
	return model
}

func shares(row result.KVRun) []float64 {
	return []float64{*row.TokenShare, *row.ReservedShare, *row.WastedShare, *row.CachedShare, *row.StrandedShare, *row.IdleShare}
}

func TestWhereTheMemoryGoes(t *testing.T) {
	// Three steps have 100, 101 and 102 tokens in a pool of 1,024. The third gives the last token, which needs no memory.
	traffic := trafficOf(t, serving.Request{PromptTokens: 100, OutputTokens: 3})
	for policy, held := range map[string]float64{
		"vllm": 112, "max": 512, "pow2": 128, "oracle": 128, "max:allocator=best-fit": 300, "pow2:allocator=best-fit": 104, "oracle:allocator=best-fit": 103,
		"vattention": 1024, "vattention:tensors=shared": 112, "vattention:page_size=64KiB": 128,
	} {
		blocks := 64
		if policy == "vllm" {
			blocks++
		}
		row := run(t, configure(t, traffic, policy, blocks, "max_model_len=300"))
		assert.InDeltaSlice(t, []float64{101. / 1024, 1. / 1024, (held - 102) / 1024, 0, 0, 1 - held/1024}, shares(row), 1e-12, policy)
		assert.InDelta(t, 101/held, *row.TokenShareOfHeld, 1e-12, policy)
	}
}

func TestEveryPolicyServesEveryRequest(t *testing.T) {
	traffic := chat(t, "requests=150,rate=20,pause=1s,system_tokens=64,context_tokens=1024,answer_tokens=60")
	specs := []string{"vllm", "vllm:eviction=fifo", "vllm:eviction=lfu", "vllm:eviction=farthest", "max", "pow2", "vattention", "vattention:tensors=shared"}
	for _, info := range policies.List() {
		if spec, err := policies.Parse(info.Name); err == nil && !spec.Traits().NeedsFuture {
			specs = append(specs, "oracle:allocator="+info.Name)
		}
	}
	want := run(t, configure(t, traffic, "vllm", serving.Unlimited, ""))
	for _, spec := range specs {
		for _, blocks := range []int{300, serving.Unlimited} {
			row := run(t, configure(t, traffic, spec, blocks, ""))
			require.EqualValues(t, 150, row.Requests+row.RejectedRequests, spec)
			if row.RejectedRequests > 0 {
				t.Logf("%s with %d blocks rejects %d", spec, blocks, row.RejectedRequests)
				assert.Contains(t, spec, "allocator=", "only an allocator can lose memory for good")
				continue
			}
			assert.Equal(t, want.OutputTokens, row.OutputTokens, spec)
			assert.LessOrEqual(t, *row.Reuse, *row.ReuseCeiling, spec)
			if blocks > 0 {
				var sum float64
				for _, share := range shares(row) {
					sum += share
				}
				assert.InDelta(t, 1, sum, 1e-9, spec)
				assert.Positive(t, *row.MemoryBoundShare, spec)
			}
		}
	}
}

func TestAnUnlimitedCacheIsAPoolThatNeverEvicts(t *testing.T) {
	traffic, err := serving.Open(edgeTiny, trace.Limits{})
	require.NoError(t, err)
	for _, settings := range []string{"release=0.10", "block_size=5", "block_size=3,max_num_batched_tokens=7"} {
		unlimited, huge := run(t, configure(t, traffic, "vllm", serving.Unlimited, settings)), run(t, configure(t, traffic, "vllm", 1<<30, settings))
		assert.Equal(t, huge.KVTotals, unlimited.KVTotals, settings)
		assert.Equal(t, *unlimited.ReuseCeiling, *unlimited.Reuse, "the ceiling is counted without a pool")
		assert.Nil(t, unlimited.NumBlocks)
		assert.EqualValues(t, 8, unlimited.HashBlockTokens, "inferred, since there are too many ids for 512")
	}
}

func TestRecomputedTokensAreThoseThatAPreemptionLost(t *testing.T) {
	traffic := chat(t, "requests=100,rate=50,system_tokens=0,context_tokens=1024")
	for _, policy := range []string{"vllm", "vattention:tensors=shared"} {
		row := run(t, configure(t, traffic, policy, 200, "enable_prefix_caching=false"))
		require.Positive(t, row.Preemptions)
		assert.Equal(t, row.PromptTokens+row.OutputTokens-row.Requests, row.ScheduledTokens-row.RecomputedTokens, policy)
	}
}

func TestRequestsThatCanNeverBeServedAreReported(t *testing.T) {
	traffic := trafficOf(t,
		serving.Request{PromptTokens: 0, OutputTokens: 5}, serving.Request{PromptTokens: 5, OutputTokens: 0},
		serving.Request{PromptTokens: 10, OutputTokens: 5000}, serving.Request{PromptTokens: 1 << 30, OutputTokens: 1},
		serving.Request{PromptTokens: 10, OutputTokens: 5},
	)
	for _, policy := range []string{"vllm", "oracle", "vattention:tensors=shared"} {
		row := run(t, configure(t, traffic, policy, 64, ""))
		assert.Equal(t, []int64{1, 4, 5}, []int64{row.Requests, row.RejectedRequests, row.Steps}, policy)
		for _, want := range []string{"prompts are empty", "no output", "reach max_model_len", "even alone, are rejected: 1. The first is request 2,"} {
			assert.Contains(t, strings.Join(row.Warnings, "\n"), want, policy)
		}
	}
	reserving := run(t, configure(t, traffic, "max", 64, ""))
	assert.Zero(t, reserving.Requests)
	assert.Contains(t, strings.Join(reserving.Warnings, "\n"), "a range for max_model_len")

	// vLLM starts with 10 blocks, one of which is the null block.
	_, err := serving.Run(t.Context(), configure(t, traffic, "vllm", 10, "max_model_len=160"))
	assert.ErrorContains(t, err, "needs 11 with the null block")
	assert.EqualValues(t, 150+5, run(t, configure(t, traffic, "vllm", 11, "max_model_len=160")).OutputTokens)
}

func TestArrivals(t *testing.T) {
	at := func(ms units.Nanos) serving.Request {
		return serving.Request{Arrival: ms * units.Millisecond, PromptTokens: 1, OutputTokens: 1}
	}
	var log strings.Builder
	config := configure(t, trafficOf(t, at(1000), at(39), at(21)), "vllm", 4, "")
	config.Log = &log
	row := run(t, config)
	assert.Equal(t, "S 2\nA 1 1 . 1\nA 2 1 . 2\nF 1\nF 2\nU 2 0 2 0\nS 50\nA 0 1 . 2\nF 0\nU 1 0 1 0\nQ 2-1,3\n", log.String(), "those of one tick keep the log's order")
	assert.Equal(t, []int64{6666666, 19e6, 999e6}, []int64{row.MeanQueueNs, row.P99QueueNs, row.ElapsedNs})
	assert.EqualValues(t, 5, run(t, configure(t, config.Traffic, "vllm", 4, "speedup=10")).LastTick)
}

func TestADefragmenterAdmitsMoreAndPaysForIt(t *testing.T) {
	traffic := chat(t, "requests=300,rate=100,turns=1,system_tokens=0,context_tokens=2048")
	plain := run(t, configure(t, traffic, "oracle:allocator=best-fit:preallocate=true", 1000, ""))
	moving := run(t, configure(t, traffic, "oracle:allocator=[best-fit:defrag=compact,preallocate=true]", 1000, ""))
	assert.Greater(t, *moving.MeanBatch, *plain.MeanBatch)
	assert.Less(t, *moving.StrandedShare, *plain.StrandedShare)
	assert.Positive(t, moving.BytesMoved)
	assert.Greater(t, moving.StallNs, 100*plain.StallNs)
}

func TestVirtualRangesPayTheDriver(t *testing.T) {
	// 1,025 tokens take a second page in each of 64 tensors.
	row := run(t, configure(t, trafficOf(t, serving.Request{PromptTokens: 1024, OutputTokens: 2}), "vattention", 200, ""))
	costs, page := hw.Default().Costs, 2*units.MiB
	perPage := costs.Create.At(page) + costs.Map.At(page) + costs.Unmap.At(page) + costs.Release.At(page)
	assert.InDelta(t, float64(128*perPage+costs.Reserve.At(128*page)), float64(row.StallNs), float64(64*perPage)/10)
	assert.Equal(t, 40e6+row.StallNs, row.ElapsedNs)
}

func TestTheRooflineAndTheDevicesPool(t *testing.T) {
	h100, err := hw.Load("h100")
	require.NoError(t, err)
	serve := func(prompt int, settings string) result.KVRun {
		config := configure(t, trafficOf(t, serving.Request{PromptTokens: prompt, OutputTokens: 1}), "vllm", 0, settings)
		config.Model, config.Hardware = llama(t), h100
		return run(t, config)
	}
	// Of the model's 8.03 billion parameters, a step reads all but the embedding's 0.53.
	short, long := serve(1, ""), serve(4096, "")
	assert.Equal(t, "roofline", short.StepBasis)
	assert.InEpsilon(t, 2*7.505e9/h100.AchievedBandwidth*1e9, short.ElapsedNs, 0.001)
	assert.InEpsilon(t, (2*7.505e9*4096+2*4096*4096*32*4096)/h100.AchievedOperations*1e9, long.ElapsedNs, 0.001)
	assert.InEpsilon(t, (0.92*float64(h100.TotalBytes)-2*8.03e9)/(2<<20), *short.NumBlocks, 0.001)
	assert.InEpsilon(t, (0.5*float64(h100.TotalBytes)-8.03e9)/(512<<10), *serve(1, "gpu_memory_utilization=0.5,tensor_parallel_size=2,kv_cache_dtype=fp8").NumBlocks, 0.001)
	fixed := serve(4096, "step_ms=7.5")
	assert.Equal(t, []any{"fixed", int64(7.5e6)}, []any{fixed.StepBasis, fixed.ElapsedNs})
}

func TestPoolSizesSpanWhatTheTrafficNeeds(t *testing.T) {
	config := serving.Config{Traffic: chat(t, "requests=200"), Model: llama(t)}
	pools, err := serving.PoolSizes(t.Context(), config)
	require.NoError(t, err)
	assert.Equal(t, "[1GiB 2GiB 4GiB 8GiB 16GiB 32GiB device unlimited]", fmt.Sprint(pools))
	config.Pool = pools[0]
	assert.Zero(t, run(t, config).RejectedRequests)
	config.Pool = pools[len(pools)-3]
	row := run(t, config)
	assert.Equal(t, *row.ReuseCeiling, *row.Reuse)
}

func TestWhatCannotRunIsRefused(t *testing.T) {
	traffic := chat(t, "requests=5")
	for want, config := range map[string]serving.Config{
		"needs traffic":                 {},
		"must be a number of blocks":    {Traffic: traffic, Pool: serving.Pool{Bytes: units.GiB}},
		"from 2 to":                     {Traffic: traffic, Pool: serving.Pool{Bytes: units.MiB}, Model: llama(t)},
		"no watermark":                  configure(t, traffic, "vllm", 99, "release=0.10,watermark=0.1"),
		"kv_cache_dtype has no effect":  configure(t, traffic, "vllm", 99, "kv_cache_dtype=fp8"),
		"the log names no models":       configure(t, traffic, "vllm", 99, "only_model=GPT-4"),
		"option release: unknown value": {Traffic: traffic, Settings: serving.Settings{BlockSize: 4}},
		"a pool of limited size":        {Traffic: traffic, Pool: serving.Pool{Blocks: serving.Unlimited}, Log: &strings.Builder{}},
	} {
		_, err := serving.Run(t.Context(), config)
		assert.ErrorContains(t, err, want)
	}
	for spec, want := range map[string]string{
		"buddy": "oracle:allocator=buddy", "vlm": `did you mean "vllm"`, "vllm:eviction=fif": `did you mean "fifo"`,
		"max:allocator=plan": "in advance", "max:allocator=budy": `did you mean "buddy"`, "vattention:page_size=3MiB": "power of two",
	} {
		_, err := serving.ParsePolicy(spec)
		assert.ErrorContains(t, err, want)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := serving.Run(ctx, configure(t, traffic, "vllm", 99, ""))
	assert.ErrorIs(t, err, context.Canceled)
}

func TestProgressAddsUpToOne(t *testing.T) {
	config, done := configure(t, chat(t, "requests=50"), "vllm", 1000, ""), 0.0
	config.Progress = func(share float64) { done += share }
	_, err := serving.Run(t.Context(), config)
	require.NoError(t, err)
	assert.InDelta(t, 1, done, 1e-9)
}
