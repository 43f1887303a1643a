package serving_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/serving"
	"github.com/allocsim/allocsim/sim/result"
)

func TestNoFigureOfAnExtremeModelIsCutInSilence(t *testing.T) {
	serve := func(width, promptTokens int) (result.KVRun, error) {
		path := filepath.Join(t.TempDir(), "config.json")
		const text = `{"num_hidden_layers": 1, "num_attention_heads": 1, "head_dim": 1, "hidden_size": %d, "intermediate_size": %[1]d, "dtype": "float16"}`
		require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, text, width), 0o644))
		model, err := serving.OpenModel(path)
		require.NoError(t, err)
		traffic := trafficOf(t, serving.Request{PromptTokens: promptTokens, OutputTokens: 1})
		config := configure(t, traffic, "vllm", serving.Unlimited, "max_num_batched_tokens=1000000")
		config.Model = model
		return serving.Run(t.Context(), config)
	}
	tiny, err := serve(1, 1)
	require.NoError(t, err)
	assert.Contains(t, tiny.Warnings[0], "the most that a pool can hold")

	slow, err := serve(1<<30, 1000)
	require.NoError(t, err)
	slower, err := serve(1<<30, 2000)
	require.NoError(t, err)
	assert.InEpsilon(t, 2*slow.ElapsedNs, slower.ElapsedNs, 1e-6)
	_, err = serve(1<<30, 1_000_000)
	require.ErrorContains(t, err, "passes a century")
}
