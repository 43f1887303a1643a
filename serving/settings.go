package serving

import (
	"fmt"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/units"
)

// Settings are the server's, under vLLM's names. Start from DefaultSettings. Where a default is 0,
// the help says what stands for it.
type Settings struct {
	Release                   string  `option:"release" help:"the release of vLLM whose rules apply" choices:"0.10,0.27"`
	BlockSize                 int     `option:"block_size" help:"tokens in a block" min:"1" max:"1048576"`
	MaxNumBatchedTokens       int     `option:"max_num_batched_tokens" help:"most tokens in a step (default: as vLLM's server on the device)" min:"0" max:"1073741824"`
	MaxNumSeqs                int     `option:"max_num_seqs" help:"most requests that run at once (default: as vLLM's server on the device)" min:"0" max:"1073741824"`
	MaxModelLen               int     `option:"max_model_len" help:"longest prompt with its output (default: the model's context, else the longest request)" min:"0" max:"16777216"`
	LongPrefillTokenThreshold int     `option:"long_prefill_token_threshold" help:"most tokens of one request in a step (default: no limit)" min:"0"`
	EnablePrefixCaching       bool    `option:"enable_prefix_caching" help:"reuse the blocks of a prefix that is cached"`
	Watermark                 float64 `option:"watermark" help:"share of the pool that admission leaves free, in release 0.27" min:"0" max:"1"`

	TensorParallelSize   int     `option:"tensor_parallel_size" help:"GPUs that share each layer" min:"1" max:"65536"`
	PipelineParallelSize int     `option:"pipeline_parallel_size" help:"stages that the layers are cut into" min:"1" max:"65536"`
	KVCacheDtype         string  `option:"kv_cache_dtype" help:"element of the cache; auto is the model's" choices:"auto,bfloat16,float16,fp8,fp8_e4m3,fp8_e5m2"`
	GPUMemoryUtilization float64 `option:"gpu_memory_utilization" help:"share of the device for weights and cache (default: the release's)" min:"0" max:"1"`

	StepMs          float64 `option:"step_ms" help:"milliseconds that every step takes (default: the roofline with a model, else 20)" min:"0" max:"3600000"`
	HashBlockTokens int     `option:"hash_block_tokens" help:"tokens that one of the log's hash ids covers (default: as the format has it)" min:"0" max:"16777216"`
	Speedup         float64 `option:"speedup" help:"let the requests arrive this many times as fast" min:"0.000001" max:"1000000000"`
	OnlyModel       string  `option:"only_model" help:"serve only the requests to this model, of a log that mixes several"`
}

// longestContext is the most that MaxModelLen can be.
const longestContext = 1 << 24

// The releases whose rules are modelled.
const (
	oldRelease = "0.10"
	newRelease = "0.27"
)

// DefaultSettings returns the defaults of vLLM 0.27.
func DefaultSettings() Settings {
	return Settings{
		Release: newRelease, BlockSize: 16, EnablePrefixCaching: true,
		TensorParallelSize: 1, PipelineParallelSize: 1, KVCacheDtype: "auto", Speedup: 1,
	}
}

// Validate refuses a value that is out of its range, or that the release does not have.
func (s *Settings) Validate() error {
	var scratch Settings
	for _, f := range options.Describe(s) {
		if err := options.Assign(&scratch, nil, f.Key, f.JSON); err != nil {
			return err
		}
	}
	if s.Watermark > 0 && s.Release == oldRelease {
		return options.Errorf("watermark", "release %s has no watermark", oldRelease)
	}
	return nil
}

// Pool is the size of a cache on each GPU: Blocks, of which vLLM keeps one back, or else Bytes.
type Pool struct {
	Blocks int
	Bytes  units.Bytes
}

// Unlimited is the Blocks of a cache that never runs out and never evicts.
const Unlimited = -1

const mostBlocks = 1 << 30

// ParsePool reads a number of blocks, "unlimited", or "device" for the zero Pool.
func ParsePool(text string) (Pool, error) {
	switch text {
	case "unlimited":
		return Pool{Blocks: Unlimited}, nil
	case "device":
		return Pool{}, nil
	}
	blocks, err := units.ParseWhole[int](text)
	if err != nil || blocks < 2 || blocks > mostBlocks {
		return Pool{}, fmt.Errorf("%q is not a number of blocks from 2 to %d, unlimited or device", text, mostBlocks)
	}
	return Pool{Blocks: blocks}, nil
}

// String gives Blocks as ParsePool reads them, or Bytes as a size.
func (p Pool) String() string {
	switch {
	case p.Blocks == Unlimited:
		return "unlimited"
	case p.Blocks > 0:
		return fmt.Sprint(p.Blocks)
	case p.Bytes > 0:
		return p.Bytes.Exact()
	}
	return "device"
}
