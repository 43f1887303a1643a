package scenariofile

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/scenarios/internal/sweep"
	"github.com/allocsim/allocsim/serving"
	"github.com/allocsim/allocsim/units"
)

var addedSample, kvSample = filepath.Join("testdata", "version1-added.toml"), filepath.Join("testdata", "kv-version1.toml")

func TestTheKeysThatVersion1Gained(t *testing.T) {
	grid, err := Read(addedSample, sweep.DefaultMaxRuns)
	require.NoError(t, err)
	assert.Equal(t, []parse.CapacityChoice{{Multiple: 1.05}, {Smallest: true}}, grid.Capacities)
	assert.Equal(t, "tlsf", grid.Baseline.String())
	assert.True(t, grid.Repack)
}

func TestVersion1OfKVCaches(t *testing.T) {
	grid, err := Read(kvSample, sweep.DefaultMaxRuns)
	require.NoError(t, err)
	assert.Equal(t, []string{"caches", "Does it still read?", "h100", "sample"},
		[]string{grid.Name, grid.Question, grid.Hardware[0].Profile.Name, grid.KV.Models[0].Name})
	assert.Equal(t, []serving.Pool{{Blocks: 100}, {}, {Blocks: serving.Unlimited}, {Bytes: 1536 * units.MiB}}, grid.KV.Pools)
	first := serving.Settings{
		Release: "0.27", BlockSize: 32, MaxNumBatchedTokens: 2048, MaxNumSeqs: 8, MaxModelLen: 1024, LongPrefillTokenThreshold: 512,
		Watermark: 0.01, TensorParallelSize: 2, PipelineParallelSize: 4, KVCacheDtype: "fp8", GPUMemoryUtilization: 0.85,
		StepMs: 12.5, HashBlockTokens: 64, Speedup: 2.5, OnlyModel: "GPT-4",
	}
	second := first
	second.BlockSize = 64
	assert.Equal(t, []serving.Settings{first, second}, grid.KV.Settings)
	assert.Equal(t, []string{`testdata/kv/log.csv, as "log"`, "chat:requests=10", "chat:seed=2,requests=10"}, texts(grid.Sources))
	assert.Equal(t, []string{
		"vllm", "vllm:eviction=lfu", "max", "pow2", "oracle:allocator=[best-fit:preallocate=true]", "vattention:tensors=shared",
	}, texts(grid.KV.Policies))
	assert.Equal(t, 3*2*4*6, grid.Len())
}

func TestANewerScenarioOfKVCachesIsRefusedByName(t *testing.T) {
	_, err := parseText("version = 2\nnew_key = 1\n[[requests]]\ngenerator = 'chat'")
	assert.ErrorContains(t, err, "s.toml:1: version: this is a scenario of format version 2")
}
