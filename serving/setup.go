package serving

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/v1"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/serving/internal/llm"
	"github.com/allocsim/allocsim/serving/internal/requests"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// setup is a Config with every default filled in, and the row that the run adds to.
type setup struct {
	Config
	row   result.KVRun
	shard llm.Shard
	// blocks is 0 for an unlimited cache, and step 0 for the roofline.
	blocks int
	step   units.Nanos
	// capacity is the pool in bytes. If it was given so, a policy without blocks has all of them.
	capacity units.Bytes
}

func (s *setup) warnf(format string, args ...any) {
	s.row.Warnings = append(s.row.Warnings, fmt.Sprintf(format, args...))
}

func (s *setup) blockBytes() units.Bytes {
	return units.Bytes(s.Settings.BlockSize) * s.shard.TokenBytes()
}

// paged returns the options of the policy vllm, or nil under any other.
func (s *setup) paged() *pagedOptions {
	o, _ := s.Policy.options.(*pagedOptions)
	return o
}

// newSetup fills in the parts of a Config that were left out.
func newSetup(c Config) *setup {
	c.Settings = cmp.Or(c.Settings, DefaultSettings())
	if c.Policy.options == nil {
		c.Policy, _ = ParsePolicy(pagedName) // It has no options to be wrong.
	}
	if c.Hardware == nil {
		c.Hardware = hw.Default()
	}
	s := &setup{Config: c}
	s.row.Warnings = append([]string{}, c.Traffic.Warnings...)
	return s
}

func (c Config) resolve() (*setup, error) {
	if c.Traffic == nil {
		return nil, errors.New("a run needs traffic")
	}
	s := newSetup(c)
	for _, step := range s.steps() {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if c.Log != nil && (s.paged() == nil || s.blocks == 0) {
		return nil, errors.New("a log of the steps lists block ids, so it needs the policy vllm and a pool of limited size")
	}
	return s, nil
}

// steps check the Config and fill in the defaults, in order.
func (s *setup) steps() []func() error {
	return []func() error{
		s.Settings.Validate, s.Hardware.Validate, s.resolveTraffic, s.checkModelSettings, s.resolveModel, s.resolvePool, s.resolveLimits, s.describe,
	}
}

func (s *setup) resolveTraffic() error {
	t, set := s.Traffic, &s.Settings
	switch {
	case set.OnlyModel != "" && len(t.models) == 0:
		return errors.New("only_model has nothing to choose from, since the log names no models")
	case set.OnlyModel != "" && !slices.Contains(t.models, set.OnlyModel):
		return fmt.Errorf("only_model: the log has no request to %q: %s", set.OnlyModel, suggest.Hint(set.OnlyModel, t.models))
	case set.OnlyModel == "" && len(t.models) > 1:
		s.warnf("The log mixes requests to %d models (%.200s), which are served as one; only_model picks one.", len(t.models), strings.Join(t.models, ", "))
	}
	if t.Len() > 0 && float64(t.entries[t.byArrival[t.Len()-1]].arrival)/set.Speedup > float64(requests.Latest) {
		return fmt.Errorf("with a speedup of %v, the last request would arrive after more than a century", set.Speedup)
	}
	given := set.HashBlockTokens > 0
	set.HashBlockTokens = cmp.Or(set.HashBlockTokens, t.idTokens)
	tooMany, tooFew := t.idFit(set.HashBlockTokens)
	switch fitting := t.fittingIDTokens(); {
	case tooMany > 0 && !given && fitting > 0:
		s.warnf("The requests have too many hash ids for %d tokens an id. They fit %d, which is used; hash_block_tokens sets another.", t.idTokens, fitting)
		set.HashBlockTokens = fitting
	case tooMany > 0:
		s.warnf("%d requests have more hash ids than their prompts need at %d tokens an id, so reuse is overstated; check hash_block_tokens.", tooMany, set.HashBlockTokens)
	case tooFew > 0:
		s.warnf("%d requests have too few hash ids for their prompts at %d tokens an id, and share nothing beyond them; check hash_block_tokens.", tooFew, set.HashBlockTokens)
	}
	return nil
}

func (s *setup) checkModelSettings() error {
	if s.Model != nil {
		return nil
	}
	defaults := DefaultSettings()
	for _, changed := range options.Changed(options.Describe(&defaults), options.Describe(&s.Settings)) {
		if slices.Contains([]string{"tensor_parallel_size", "pipeline_parallel_size", "kv_cache_dtype", "gpu_memory_utilization"}, changed.Key) {
			return fmt.Errorf("%s has no effect without a model", changed.Key)
		}
	}
	return nil
}

func (s *setup) resolveModel() error {
	set, shape := &s.Settings, &llm.Llama31
	if s.Model != nil {
		shape = s.Model.shape
		s.row.Warnings = append(s.row.Warnings, shape.Warnings...)
	} else if s.paged() == nil {
		s.warnf("Policies other than vllm work in bytes. Without a model, a token takes the 128 KiB of Llama-3.1-8B.")
	}
	s.shard = llm.Shard{
		Model: shape, TensorParallel: int64(set.TensorParallelSize), PipelineParallel: int64(set.PipelineParallelSize), CacheElementBytes: 1,
	}
	switch set.KVCacheDtype {
	case "auto":
		s.shard.CacheElementBytes = shape.ElementBytes
	case "bfloat16", "float16":
		s.shard.CacheElementBytes = 2
	}
	if set.StepMs == 0 && s.shard.WeightBytes() == 0 {
		const recordedStepMs = 20
		if set.StepMs = recordedStepMs; s.Model != nil {
			s.warnf("The model's config does not give its weights, so there is no roofline, and a step takes %d ms.", recordedStepMs)
		}
	}
	if set.StepMs > 0 {
		s.step = max(units.Nanos(math.Round(set.StepMs*float64(units.Millisecond))), 1)
	}
	return nil
}

func (s *setup) resolvePool() error {
	set, pool := &s.Settings, s.Pool
	utilization := 0.92
	// Under another policy, the release may change nothing but the size of the device's pool.
	if set.Release == oldRelease && (s.paged() != nil || pool == Pool{}) {
		utilization = 0.9
	}
	set.GPUMemoryUtilization = cmp.Or(set.GPUMemoryUtilization, utilization)
	if weights := s.shard.WeightBytes(); weights > 0 {
		room := float64(float64(s.Hardware.TotalBytes)*set.GPUMemoryUtilization) - weights
		switch blocks := room / float64(s.blockBytes()); {
		case blocks > mostBlocks:
			s.row.DeviceBlocks = new(int64(mostBlocks))
			s.warnf("%s has room for %.3g blocks, and is taken to have %d, the most that a pool can hold.", s.Hardware.Name, blocks, mostBlocks)
		case blocks >= 2:
			s.row.DeviceBlocks = new(int64(blocks))
		default:
			s.warnf("The weights take about %v on each GPU, and leave %s no room for a cache; raise tensor_parallel_size.",
				units.Bytes(min(weights, float64(units.MaxBytes))), s.Hardware.Name)
		}
	}
	switch {
	case pool.Blocks != 0 && pool.Bytes != 0:
		return errors.New("a pool's size is in blocks or in bytes, not both")
	case pool.Blocks == Unlimited:
		return nil
	case pool.Blocks != 0:
		s.blocks = pool.Blocks
	case s.Model == nil:
		return errors.New("without a model, which gives the bytes of a block, a pool's size must be a number of blocks")
	case pool.Bytes != 0:
		s.blocks = int(min(pool.Bytes/s.blockBytes(), mostBlocks+1))
	case s.row.DeviceBlocks == nil:
		return fmt.Errorf("the pool that %s has room for is unknown or empty, since the model's weights are unknown or do not fit: give its size", s.Hardware.Name)
	default:
		s.blocks = int(*s.row.DeviceBlocks)
	}
	if s.blocks < 2 || s.blocks > mostBlocks || s.blockBytes() > units.MaxBytes/4/units.Bytes(s.blocks) {
		return fmt.Errorf("a pool of %v is out of range: it must hold from 2 to %d blocks of %v", pool, mostBlocks, s.blockBytes())
	}
	s.capacity = cmp.Or(pool.Bytes, units.Bytes(s.blocks)*s.blockBytes())
	return nil
}

func (s *setup) resolveLimits() error {
	set := &s.Settings
	tokens, seqs := 2048, 256
	if s.Hardware.TotalBytes >= 70*units.GiB && !strings.Contains(strings.ToLower(s.Hardware.Name), "a100") {
		tokens, seqs = 8192, 1024
	}
	set.MaxNumBatchedTokens, set.MaxNumSeqs = cmp.Or(set.MaxNumBatchedTokens, tokens), cmp.Or(set.MaxNumSeqs, seqs)
	given := set.MaxModelLen > 0
	set.MaxModelLen = cmp.Or(set.MaxModelLen, int(min(s.shard.Context, longestContext)))
	// vLLM's own test forgets the null block, with which the longest request would wait for ever.
	if least := ceilDiv(set.MaxModelLen, set.BlockSize) + 1; s.paged() != nil && s.blocks > 0 && s.blocks < least {
		if given {
			return fmt.Errorf("a pool of %d blocks can never serve a request of max_model_len, %d tokens, which needs %d with the null block: "+
				"enlarge the pool, or lower max_model_len to %d", s.blocks, set.MaxModelLen, least, (s.blocks-1)*set.BlockSize)
		}
		s.warnf("With fewer than %d blocks, vLLM needs a max_model_len below the model's context of %d tokens.", least, set.MaxModelLen)
	}
	if set.MaxModelLen == 0 {
		set.MaxModelLen = 2
		for i := range s.Traffic.entries {
			if e := &s.Traffic.entries[i]; s.includes(e) {
				set.MaxModelLen = max(set.MaxModelLen, min(e.prompt+e.output, longestContext))
			}
		}
	}
	return nil
}

func (s *setup) includes(e *entry) bool {
	return s.Settings.OnlyModel == "" || e.model == s.Settings.OnlyModel
}

// describe fills the columns that are known before the run, and names the run by them.
func (s *setup) describe() error {
	set, row := s.Settings, &s.row
	row.Traffic, row.TrafficHash, row.Hardware = s.Traffic.Name, s.Traffic.hash, s.Hardware.Name
	row.Status = result.StatusOK
	row.Policy, row.Spec, row.Scheduling, row.StepBasis = s.Policy.name, s.Policy.text, "synchronous", "roofline"
	row.KVSettings = result.KVSettings{
		HashBlockTokens: int64(set.HashBlockTokens), BlockSize: int64(set.BlockSize), MaxNumBatchedTokens: int64(set.MaxNumBatchedTokens),
		MaxNumSeqs: int64(set.MaxNumSeqs), MaxModelLen: int64(set.MaxModelLen), LongPrefillTokenThreshold: int64(set.LongPrefillTokenThreshold),
		TensorParallelSize: s.shard.TensorParallel, PipelineParallelSize: s.shard.PipelineParallel, KVCacheDtype: set.KVCacheDtype,
		GPUMemoryUtilization: set.GPUMemoryUtilization, Speedup: set.Speedup, OnlyModel: unlessZero(set.OnlyModel),
	}
	if s.step > 0 {
		row.StepMs, row.StepBasis = &set.StepMs, "fixed"
	}
	if o := s.paged(); o != nil {
		row.EnablePrefixCaching, row.Watermark, row.Release, row.NeedsFuture = &set.EnablePrefixCaching, &set.Watermark, &set.Release, o.order.NeedsFuture
		if !set.EnablePrefixCaching && o.Eviction != leastRecentName {
			s.warnf("Without prefix caching nothing is evicted, so the eviction order changes only block ids.")
		}
	}
	row.NumBlocks = unlessZero(int64(s.blocks))
	var modelHash string
	if s.Model != nil {
		row.Model, row.BlockBytes, modelHash = new(s.Model.Name), new(int64(s.blockBytes())), s.Model.hash
		row.CapacityBytes = unlessZero(int64(s.capacity))
	}
	text, err := json.Marshal([]any{row.KVIdentity, row.KVSettings, modelHash, s.Hardware.Hash})
	row.RunID = digest(text)[:16]
	return err
}

func unlessZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
