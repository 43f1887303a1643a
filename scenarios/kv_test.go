package scenarios_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/scenarios"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// kvRows runs a scenario with one size of pool.
func kvRows(t *testing.T, file string, capacity units.Bytes) []result.KVRun {
	experiment, err := scenarios.Load(file, scenarios.Overrides{Capacities: []scenarios.Capacity{{Size: capacity}}}, scenarios.Options{})
	require.NoError(t, err)
	runs, err := experiment.Run(t.Context())
	require.NoError(t, err)
	return result.KVRows(runs)
}

func TestPagingBeatsEveryReservationAsTheManualSays(t *testing.T) {
	manual, err := os.ReadFile(testenv.Root("docs", "kv-cache.md"))
	require.NoError(t, err)
	rows := kvRows(t, "kv-paging.toml", 12*units.GiB)
	tokens, batches := "| Pool that holds tokens, here |", "| Mean batch, here |"
	var shares []float64
	for _, row := range []result.KVRun{rows[1], rows[2], rows[3], rows[0]} {
		shares = append(shares, *row.TokenShare)
		tokens, batches = tokens+" "+study.Ratio.Format(*row.TokenShare)+" |", batches+" "+study.Plain.Format(*row.MeanBatch)+" |"
	}
	assert.IsIncreasing(t, shares)
	for _, line := range []string{tokens, batches} {
		assert.True(t, strings.Contains(string(manual), line), line)
	}
}

func TestTheFarthestNextUseIsTheBestOrderInTheShippedScenario(t *testing.T) {
	rows := kvRows(t, "kv-eviction.toml", 16*units.GiB)
	assert.IsIncreasing(t, []float64{*rows[1].Reuse, *rows[0].Reuse, *rows[3].Reuse, *rows[3].ReuseCeiling}, "fifo, lru, farthest, unlimited")
}

func TestAKVSweepGoesOnPastAnUnreadableLogAndAPoolThatIsTooSmall(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
		return filepath.Join(dir, name)
	}
	write("bad.jsonl", `{"timestamp": 0}`)
	write("good.jsonl", `{"timestamp": 0, "input_length": 20, "output_length": 1}`)
	const logs = "[[requests]]\npath = \"*.jsonl\"\n"
	out := filepath.Join(dir, "out")
	runs, err := scenarios.Run(t.Context(), write("s.toml", "max_model_len = 160\nnum_blocks = [10, 11]\n"+logs), scenarios.Options{Out: out})
	require.NoError(t, err)
	require.Len(t, runs, 4)
	for i, cause := range []string{"line 1: input_length is missing", "line 1: input_length is missing", "needs 11 with the null block"} {
		require.Equal(t, result.StatusError, runs[i].Status)
		assert.Contains(t, *runs[i].Error, cause)
		assert.EqualValues(t, 10+i%2, *runs[i].KV.NumBlocks)
	}
	assert.Equal(t, result.StatusOK, runs[3].Status)
	folder, err := result.Read(out)
	require.NoError(t, err)
	assert.Equal(t, runs, folder.Runs)
	page, err := os.ReadFile(filepath.Join(out, "report.md"))
	require.NoError(t, err)
	assert.Contains(t, string(page), "2 runs ended in an error")

	runs, err = scenarios.Run(t.Context(), write("s.toml", logs), scenarios.Options{})
	require.NoError(t, err, "the sizes are those of the log that can be read")
	assert.Equal(t, result.StatusOK, runs[len(runs)-1].Status)
	_, err = scenarios.Run(t.Context(), write("s.toml", "num_blocks = 11\nkv_cache_dtype = \"fp8\"\n"+logs), scenarios.Options{})
	assert.ErrorContains(t, err, "no effect without a model", "no pool would mend this")
}

type reuseCounter struct{ atomic.Int64 }

func (*reuseCounter) Begin(string, int) {}
func (*reuseCounter) Advance(float64)   {}
func (c *reuseCounter) Reuse()          { c.Add(1) }

func TestAKVSweepIsTheSameInShardsAndResumesFromItsOwnScenario(t *testing.T) {
	dir := t.TempDir()
	file, whole, parts := filepath.Join(dir, "s.toml"), filepath.Join(dir, "whole"), filepath.Join(dir, "parts")
	require.NoError(t, os.WriteFile(file, []byte(`enable_prefix_caching = [true, false]
release = [0.10, 0.27]
num_blocks = [300, "unlimited"]
[[requests]]
generator = "chat:requests=40,context_tokens=1024"
[[policy]]
use = ["vllm", "oracle"]
`), 0o666))
	runs, err := scenarios.Run(t.Context(), file, scenarios.Options{Out: whole})
	require.NoError(t, err)
	require.Len(t, runs, 8+2, "vLLM's settings make no second run of another policy")
	for index := range 3 {
		_, err := scenarios.Run(t.Context(), file, scenarios.Options{Out: parts, Jobs: 1, Shard: &scenarios.Shard{Index: index, Count: 3}})
		require.NoError(t, err)
	}
	merged, err := scenarios.Merge(t.Context(), parts)
	require.NoError(t, err)
	assert.Equal(t, runs, merged)
	for _, name := range []string{"kv.parquet", "report.html"} {
		a, errA := os.ReadFile(filepath.Join(whole, name))
		b, errB := os.ReadFile(filepath.Join(parts, name))
		assert.True(t, errA == nil && errB == nil && string(a) == string(b), name)
	}

	var reused reuseCounter
	again, err := scenarios.Run(t.Context(), filepath.Join(whole, "scenario.toml"), scenarios.Options{Out: whole, Progress: &reused})
	require.NoError(t, err)
	assert.Equal(t, runs, again)
	assert.EqualValues(t, 16, reused.Load())
}
