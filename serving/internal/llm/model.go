package llm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/units"
)

// Model is a transformer with full attention in every layer.
type Model struct {
	// Type is the config's model_type, if it has one.
	Type                             string
	Layers, Heads, KVHeads, HeadSize int64
	// Latent is the elements that MLA caches for a token in a layer, or 0 without MLA.
	Latent       int64
	ElementBytes int64
	// Context is 0 if the config does not give it.
	Context int64
	// Dense is the parameters that every token passes through, and Experts those of which it passes
	// through ExpertShare. Embedding is only looked up. All are 0 if the config does not give them.
	Dense, Experts, ExpertShare, Embedding float64
	ParameterBytes                         float64
	Warnings                               []string
}

// Llama31 has the cache of Llama-3.1-8B, for policies that need bytes when no model is given.
var Llama31 = Model{Layers: 32, Heads: 32, KVHeads: 8, HeadSize: 128, ElementBytes: 2}

// Parse reads a config.json, and refuses a model whose cache follows other rules.
func Parse(data []byte) (*Model, error) {
	c, err := decode(data)
	if err != nil {
		return nil, err
	}
	m := &Model{Type: c.text("model_type"), Context: c.count("max_position_embeddings", "n_positions", "seq_length", "max_seq_len", "max_sequence_length", "model_max_length")}
	if design := c.uncoveredDesign(m.Context); design != "" {
		return nil, fmt.Errorf("%s has %s, which the rules here do not cover: they hold for full attention in every layer",
			cmp.Or(m.Type, "the model"), design)
	}
	m.Layers = c.require("num_hidden_layers", "n_layer", "num_layers", "n_layers")
	m.readAttention(c)
	m.readElement(c)
	if c.err != nil {
		return nil, c.err
	}
	if perLayer := max(2*float64(m.KVHeads)*float64(m.HeadSize), float64(m.Latent)); float64(m.Layers)*perLayer > float64(units.GiB) {
		return nil, errors.New("its sizes are beyond any real model's: a token would take gigabytes of cache")
	}
	m.estimateWeights(c)
	return m, nil
}

// Families have names of their own for these.
var (
	hiddenKeys = []string{"hidden_size", "n_embd", "d_model", "dim"}
	kvHeadKeys = []string{
		"num_key_value_heads", "num_kv_heads", "n_head_kv", "n_kv_heads", "kv_n_heads", "multi_query_group_num", "num_query_groups", "num_attention_groups",
	}
)

func (m *Model) readAttention(c *config) {
	headKeys := []string{"num_attention_heads", "n_head", "n_heads"}
	if rank := c.count("kv_lora_rank"); rank > 0 {
		m.Heads, m.Latent = c.count(headKeys...), rank+c.require("qk_rope_head_dim")
		m.HeadSize = c.count("qk_nope_head_dim") + c.count("qk_rope_head_dim")
		return
	}
	switch m.KVHeads = c.count(kvHeadKeys...); {
	case c.has("multi_query") && !c.has("new_decoder_architecture"), // Later Falcons keep the key, and group their heads.
		c.text("attn_type") == "multiquery_attention":
		m.KVHeads = 1
	case m.KVHeads == 0:
		m.KVHeads = c.require(headKeys...)
	}
	if m.HeadSize = c.count("head_dim", "kv_channels"); m.HeadSize == 0 {
		m.HeadSize = max(c.require(hiddenKeys...)/c.require(headKeys...), 1)
	}
	m.Heads = cmp.Or(c.count(headKeys...), m.KVHeads)
}

func (m *Model) readElement(c *config) {
	m.ElementBytes = 2
	switch dtype := strings.TrimPrefix(cmp.Or(c.text("dtype"), c.text("torch_dtype")), "torch."); dtype {
	case "bfloat16", "float16", "half":
	case "float32", "float":
		m.ElementBytes = 4
		m.Warnings = append(m.Warnings, "The model's dtype is float32. If it is served in 16 bits, set kv_cache_dtype to bfloat16.")
	case "", "auto":
		m.Warnings = append(m.Warnings, "The model's config gives no dtype, so 16 bits are assumed.")
	default:
		c.err = cmp.Or(c.err, fmt.Errorf("its dtype is %q, and those that are known are bfloat16, float16 and float32", dtype))
	}
	m.ParameterBytes = float64(m.ElementBytes)
	if quantized, ok := c.values["quantization_config"].(map[string]any); ok {
		if bits := weightBits(&config{values: quantized}); bits > 0 {
			m.ParameterBytes = float64(bits) / 8
		} else {
			m.Warnings = append(m.Warnings, "The model's quantization_config gives no width, so its weights are counted at the width of its dtype.")
		}
	}
}

// weightBits reads a quantization_config, and returns 0 if it gives no width. Of several it takes the widest.
func weightBits(q *config) int64 {
	switch {
	case q.has("load_in_4bit"):
		return 4
	case q.has("load_in_8bit"), strings.Contains(q.text("quant_method"), "fp8"):
		return 8
	}
	bits := q.count("bits", "w_bit")
	groups := q.object("config_groups")
	for name := range groups.values {
		bits = max(bits, groups.object(name).object("weights").count("num_bits"))
	}
	return bits
}

// ungated are the families whose feed-forward layers have two matrices, where later ones have three.
var ungated = []string{"opt", "gpt2", "gptj", "gpt_neox", "gpt_bigcode", "falcon", "bloom", "phi", "starcoder2", "nemotron"}

// estimateWeights counts the matrices of the language model, and leaves out norms and biases.
func (m *Model) estimateWeights(c *config) {
	count := func(keys ...string) float64 { return float64(c.count(keys...)) }
	hidden, inner := count(hiddenKeys...), count("intermediate_size", "ffn_dim", "n_inner", "ffn_hidden_size")
	matrices := 3.0
	if slices.Contains(ungated, m.Type) {
		matrices, inner = 2, cmp.Or(inner, 4*hidden)
	}
	heads, layers := float64(m.Heads), float64(m.Layers)
	attention := 2 * hidden * float64(m.HeadSize) * (heads + float64(m.KVHeads))
	if m.Latent > 0 {
		query := hidden * heads * float64(m.HeadSize)
		if rank := count("q_lora_rank"); rank > 0 {
			query = rank * (hidden + heads*float64(m.HeadSize))
		}
		value := count("v_head_dim")
		attention = query + hidden*float64(m.Latent) + heads*(count("kv_lora_rank")*(count("qk_nope_head_dim")+value)+value*hidden)
	}
	feedForward, routed, share := layers*inner, 0.0, 0.0
	if experts := count("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts"); experts > 0 {
		expert, plain := cmp.Or(count("moe_intermediate_size"), inner), min(count("first_k_dense_replace"), layers)
		feedForward = plain*inner + (layers-plain)*(count("n_shared_experts", "moe_num_shared_experts")*expert+count("shared_expert_intermediate_size"))
		routed, share = (layers-plain)*experts*expert, min(max(count("num_experts_per_tok", "moe_k", "moe_top_k"), 1)/experts, 1)
	}
	vocabulary := hidden * count("vocab_size", "padded_vocab_size")
	if hidden == 0 || feedForward+routed == 0 || c.err != nil {
		return
	}
	m.Dense = layers*attention + matrices*hidden*feedForward + vocabulary
	m.Experts, m.ExpertShare = matrices*hidden*routed, share
	if c.values["tie_word_embeddings"] == false {
		m.Embedding = vocabulary
	}
}

// Shard is the part of a model that one GPU holds.
type Shard struct {
	*Model
	TensorParallel, PipelineParallel int64
	// CacheElementBytes may differ from the model's.
	CacheElementBytes int64
}

// stageLayers is the share of the stage that has the most.
func (s Shard) stageLayers() int64 { return (s.Layers + s.PipelineParallel - 1) / s.PipelineParallel }

// Tensors is the number of tensors that a request's cache has: keys and values in each layer, or MLA's one.
func (s Shard) Tensors() int64 {
	if s.Latent > 0 {
		return s.stageLayers()
	}
	return 2 * s.stageLayers()
}

// TokenBytes is what a token takes in the cache.
func (s Shard) TokenBytes() units.Bytes {
	return units.Bytes(s.Tensors() * cmp.Or(s.Latent, max(s.KVHeads/s.TensorParallel, 1)*s.HeadSize) * s.CacheElementBytes)
}

func (s Shard) share() float64 {
	return float64(s.stageLayers()) / float64(s.Layers) / float64(s.TensorParallel)
}

// WeightBytes is 0 if the weights are unknown.
func (s Shard) WeightBytes() float64 {
	return (s.Dense + s.Experts + s.Embedding) * s.ParameterBytes * s.share()
}

// Work is what one step computes.
type Work struct {
	Tokens int64
	// Context is the cached tokens that are read, and Pairs the pairs of a new token and one that it attends to.
	Context, Pairs int64
}

// Roofline returns the longer of the times that a step's arithmetic and its reading take, at the rates
// that the device's best kernels reach. Each token is taken to reach experts that no other does.
func (s Shard) Roofline(w Work, device *hw.Profile) units.Nanos {
	// The conversions keep products from being fused with sums, so every platform gets the same time.
	tokens := float64(w.Tokens)
	matrices := float64(2 * tokens * (s.Dense + float64(s.Experts*s.ExpertShare)))
	attention := float64(4 * float64(w.Pairs) * float64(s.Layers) * float64(s.Heads) * float64(s.HeadSize))
	weights := float64((s.Dense + float64(s.Experts*min(tokens*s.ExpertShare, 1))) * s.ParameterBytes * s.share())
	cache := float64(float64(w.Context) * float64(s.TokenBytes()))
	seconds := max((matrices+attention)*s.share()/device.AchievedOperations, (weights+cache)/device.AchievedBandwidth)
	const longest = 4.6e9 // too long for any run, which ends with an error, and short enough not to overflow
	return max(units.Nanos(min(seconds, longest)*float64(units.Second)), 1)
}
