// Package llm reads a Hugging Face config.json for what a token costs: its bytes in the KV cache,
// and an estimate of the weights that it passes through.
package llm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/allocsim/allocsim/internal/plaintext"
)

// config is the keys of a config.json.
type config struct {
	values map[string]any
	// err is the first value that was not of its kind.
	err error
}

// Python writes these, although JSON has no such numbers.
var notFinite = regexp.MustCompile(`-?\bInfinity\b|\bNaN\b`)

func decode(data []byte) (*config, error) {
	text, err := plaintext.Text(data)
	if err != nil {
		return nil, err
	}
	text = notFinite.ReplaceAll(text, []byte("null"))
	c := &config{}
	err = json.Unmarshal(text, &c.values, jsontext.AllowInvalidUTF8(true))
	if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return nil, fmt.Errorf("line %d: it is not valid JSON: %w", 1+bytes.Count(text[:min(int(bad.ByteOffset), len(text))], []byte("\n")), bad.Err)
	} else if err != nil {
		return nil, errors.New("it is not a model's config.json, which is one JSON object")
	}
	// A model that also sees or hears keeps its language model apart, and MPT and DBRX their attention.
	for _, key := range []string{"text_config", "llm_config", "language_config", "attn_config"} {
		inner := c.object(key).values
		maps.DeleteFunc(inner, func(_ string, value any) bool { return value == nil })
		maps.Copy(c.values, inner)
	}
	return c, nil
}

// count returns the whole number of the first key that has one, or 0.
func (c *config) count(keys ...string) int64 {
	const most = 1 << 30
	for _, key := range keys {
		if c.values[key] == nil {
			continue
		}
		x, ok := c.values[key].(float64)
		if ok && x >= 0 && x <= most && x == math.Trunc(x) {
			return int64(x)
		}
		c.err = cmp.Or(c.err, fmt.Errorf("%s is %#v, not a whole number from 0 to %d", key, c.values[key], most))
	}
	return 0
}

// require is count for a number that must be above 0.
func (c *config) require(keys ...string) int64 {
	n := c.count(keys...)
	if n == 0 {
		c.err = cmp.Or(c.err, fmt.Errorf("%s is missing or 0, and the size of the cache depends on it", keys[0]))
	}
	return max(n, 1)
}

func (c *config) text(key string) string {
	text, _ := c.values[key].(string)
	return text
}

// object is empty unless the key has one.
func (c *config) object(key string) *config {
	values, _ := c.values[key].(map[string]any)
	return &config{values: values}
}

// has reports whether a key has a value other than null, false, zero or empty.
func (c *config) has(key string) bool {
	if list, ok := c.values[key].([]any); ok {
		return len(list) > 0
	}
	return !slices.Contains([]any{nil, false, 0.0, ""}, c.values[key])
}

// uncovered lists the designs whose cache is not one entry for each token in every layer. They show
// in the beginning of a key or, where a file may leave that key to its default, of the model's type.
var uncovered = []struct {
	design      string
	keys, types []string
}{
	{"Mamba (state-space) layers", []string{"mamba_", "ssm_", "state_size", "hybrid_override_pattern", "layers_block_type"},
		[]string{"mamba", "falcon_mamba", "falcon_h1", "jamba", "bamba", "zamba", "nemotron_h"}},
	{"linear attention", []string{"linear_attn", "linear_conv", "linear_key", "full_attention_interval"}, []string{"qwen3_next", "minimax_text"}},
	{"recurrent layers", []string{"lru_width"}, []string{"rwkv", "recurrent_gemma", "xlstm"}},
	{"convolution layers", []string{"conv_L_cache", "full_attn_idxs"}, []string{"lfm2"}},
	{"block-sparse attention", []string{"blocksparse_"}, nil},
	{"sliding window attention", []string{"interleaved_sliding_window"}, []string{"gemma2", "gemma3", "gpt_oss", "cohere2"}},
	{"chunked local attention", []string{"attention_chunk_size"}, []string{"llama4"}},
	{"cross-attention", []string{"is_encoder_decoder", "cross_attention_layers"}, []string{"mllama"}},
	{"layers that share a cache", []string{"num_kv_shared_layers", "use_cla"}, nil},
	{"sparse attention with a cache for its indexer", []string{"index_topk"}, nil},
	{"only an encoder", nil, []string{"bert", "roberta", "xlm-roberta", "modernbert"}},
	{"layers of different shapes", []string{"block_configs", "num_key_value_heads_per_layer"}, nil},
}

// uncoveredDesign names what the model has that the rules do not cover, or returns "".
func (c *config) uncoveredDesign(context int64) string {
	begins := func(text string, prefixes []string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
	}
	keys := slices.Sorted(maps.Keys(c.values))
	for _, u := range uncovered {
		if i := slices.IndexFunc(keys, func(key string) bool { return begins(key, u.keys) && c.has(key) }); i >= 0 {
			return fmt.Sprintf("%s (%s)", u.design, keys[i])
		}
	}
	// A window that is switched off, or that holds the whole context, drops nothing.
	for _, key := range []string{"sliding_window", "sliding_window_size"} {
		window, isNumber := c.values[key].(float64)
		off := c.values["use_sliding_window"] == false || window < 0
		if c.has(key) && !off && (!isNumber || context == 0 || window < float64(context)) {
			return fmt.Sprintf("sliding window attention (%s is %v)", key, c.values[key])
		}
	}
	for _, key := range []string{"layer_types", "attention_layers", "attn_type_list"} {
		layers, _ := c.values[key].([]any)
		for _, layer := range layers {
			if !slices.Contains([]any{"full_attention", "attention", "global", 1.0}, layer) {
				return fmt.Sprintf("layers of type %v (%s)", layer, key)
			}
		}
	}
	for _, u := range uncovered {
		if begins(c.text("model_type"), u.types) {
			return u.design
		}
	}
	return ""
}
