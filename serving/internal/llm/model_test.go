package llm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/units"
)

const (
	llama = `"num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_size": 4096, "intermediate_size": 14336,
		"vocab_size": 128256, "tie_word_embeddings": false, "max_position_embeddings": 131072, "torch_dtype": "bfloat16"`
	deepSeek = `"num_hidden_layers": 61, "num_attention_heads": 128, "num_key_value_heads": 128, "hidden_size": 7168, "kv_lora_rank": 512,
		"q_lora_rank": 1536, "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128, "intermediate_size": 18432,
		"moe_intermediate_size": 2048, "n_routed_experts": 256, "n_shared_experts": 1, "num_experts_per_tok": 8, "first_k_dense_replace": 3,
		"vocab_size": 129280, "tie_word_embeddings": false, "dtype": "bfloat16", "quantization_config": {"quant_method": "fp8"}`
)

func parse(keys string) (*Model, error) { return Parse([]byte("{" + keys + "}")) }

func TestBytesOfAToken(t *testing.T) {
	for _, c := range []struct {
		keys             string
		tensor, pipeline int64
		want             units.Bytes
	}{
		{llama, 1, 1, 131072}, {llama, 4, 1, 32768}, {llama, 3, 1, 32768}, {llama, 16, 1, 16384}, {llama, 1, 3, 11 * 4096},
		{deepSeek, 1, 1, 70272}, {deepSeek, 8, 1, 70272},
		{llama + `, "head_dim": 64`, 1, 1, 65536},
		{llama + `, "head_dim": null, "sliding_window": null`, 1, 1, 131072},
		{llama + `, "multi_query": true`, 1, 1, 16384},
		{llama + `, "multi_query": true, "new_decoder_architecture": true`, 1, 1, 131072},
		{llama + `, "sliding_window": 4096, "use_sliding_window": false, "layer_types": ["full_attention"]`, 1, 1, 131072},
		{llama + `, "sliding_window": 262144`, 1, 1, 131072},
		{`"model_type": "llava", "vision_config": {"num_hidden_layers": 2}, "text_config": {` + llama + `}`, 1, 1, 131072},
		{`"n_layer": 12, "n_head": 12, "n_embd": 768, "torch_dtype": "float32"`, 1, 1, 73728},
		{`"model_type": "dbrx", "n_layers": 40, "n_heads": 48, "d_model": 6144, "attn_config": {"kv_n_heads": 8}`, 1, 1, 163840},
		{`"model_type": "mpt", "n_layers": 2, "n_heads": 8, "d_model": 1024, "attn_config": {"attn_type": "multiquery_attention", "sliding_window_size": -1}`, 1, 1, 1024},
		{`"dim": 4096, "n_layers": 32, "n_heads": 32, "n_kv_heads": 8`, 1, 1, 131072},
	} {
		m, err := parse(c.keys)
		require.NoError(t, err, c.keys)
		assert.Equal(t, c.want, Shard{m, c.tensor, c.pipeline, m.ElementBytes}.TokenBytes(), "%+v", c)
	}
}

func TestWeightsAreNearThePublishedCounts(t *testing.T) {
	m, err := parse(llama)
	require.NoError(t, err)
	assert.InEpsilon(t, 2*8.03e9, Shard{m, 1, 1, 2}.WeightBytes(), 0.001)
	m, err = parse(deepSeek)
	require.NoError(t, err)
	assert.InEpsilon(t, 671e9/8, Shard{m, 8, 1, 2}.WeightBytes(), 0.005)
	assert.InEpsilon(t, 37e9, m.Dense+m.Experts*m.ExpertShare, 0.02)
}

func TestQuantizedWeights(t *testing.T) {
	for quantization, want := range map[string]float64{
		`"quant_method": "awq", "bits": 4`:                                                                 0.5,
		`"quant_method": "bitsandbytes", "load_in_4bit": true, "load_in_8bit": false`:                      0.5,
		`"quant_method": "compressed-tensors", "config_groups": {"group_0": {"weights": {"num_bits": 8}}}`: 1,
		`"quant_method": "other"`: 2,
	} {
		m, err := parse(llama + `, "quantization_config": {` + quantization + `}`)
		require.NoError(t, err)
		assert.Equal(t, want, m.ParameterBytes, quantization)
	}
}

var refused = map[string]string{
	llama + `, "conv_L_cache": 3`:                                              "convolution layers",
	llama + `, "interleaved_sliding_window": [null, 32768]`:                    "sliding window attention",
	llama + `, "attn_config": {"sliding_window_size": 512}`:                    "sliding window attention",
	llama + `, "blocksparse_block_size": 64`:                                   "block-sparse",
	llama + `, "use_cla": true`:                                                "share a cache",
	llama + `, "model_type": "bert"`:                                           "only an encoder",
	llama + `, "model_type": "mistral", "sliding_window": 4096`:                "mistral has sliding window attention (sliding_window is 4096)",
	llama + `, "layer_types": ["full_attention", "sliding_attention"]`:         "layers of type sliding_attention",
	`"model_type": "gemma3", "text_config": {` + llama + `}`:                   "gemma3 has sliding window attention",
	`"model_type": "mamba2", "time_step_limit": [0.0, Infinity], "n_layer": 2`: "mamba2 has Mamba",
	llama + `, "model_type": "jamba", "mamba_d_state": 16`:                     "Mamba (state-space) layers (mamba_d_state)",
	llama + `, "attention_chunk_size": 8192`:                                   "chunked local attention",
	llama + `, "is_encoder_decoder": true`:                                     "cross-attention",
	deepSeek + `, "index_topk": 2048`:                                          "indexer",
	`"num_attention_heads": 32, "hidden_size": 4096`:                           "num_hidden_layers is missing",
	`"num_hidden_layers": 2, "num_attention_heads": 32`:                        "hidden_size is missing",
	llama + `, "head_dim": "wide"`:                                             `head_dim is "wide"`,
	llama + `, "head_dim": 1e9`:                                                "beyond any real model",
	llama + `, "dtype": "int3"`:                                                `dtype is "int3"`,
	llama + ",\n}":                                                             "line 2: it is not valid JSON",
}

func TestWhatTheRulesDoNotCoverIsRefusedByName(t *testing.T) {
	for keys, want := range refused {
		_, err := parse(keys)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzParse(f *testing.F) {
	for keys := range refused {
		f.Add(keys)
	}
	f.Add(llama)
	f.Add(deepSeek)
	f.Fuzz(func(t *testing.T, keys string) {
		if m, err := parse(keys); err == nil {
			shard := Shard{m, 2, 2, m.ElementBytes}
			require.Positive(t, shard.TokenBytes())
			require.GreaterOrEqual(t, shard.WeightBytes(), 0.0)
		}
	})
}
