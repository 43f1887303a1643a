package result

import "github.com/allocsim/allocsim/internal/plaintext"

// KVRun is a row of kv.parquet: one log of requests, served from one KV cache.
type KVRun struct {
	KVIdentity
	KVSettings
	KVTotals
	KVMeasures
	KVMemory
}

// KVIdentity says what was run.
type KVIdentity struct {
	// RunID is a hash of the requests, the policy, the model, the hardware and the settings.
	RunID       string `parquet:"run_id" json:"run_id"`
	Traffic     string `parquet:"traffic" json:"traffic"`
	TrafficHash string `parquet:"traffic_hash" json:"traffic_hash"`
	// Policy is the policy's name, and Spec its SPEC with the options that differ from the defaults.
	Policy      string  `parquet:"policy" json:"policy"`
	Spec        string  `parquet:"spec" json:"spec"`
	NeedsFuture bool    `parquet:"needs_future" json:"needs_future"`
	Model       *string `parquet:"model" json:"model"`
	Hardware    string  `parquet:"hardware" json:"hardware"`
	// NumBlocks includes vLLM's null block. It and CapacityBytes are nil for an unlimited cache.
	NumBlocks *int64 `parquet:"num_blocks" json:"num_blocks"`
	// Sizes in bytes are those on each GPU, and are nil without a model.
	CapacityBytes *int64 `parquet:"capacity_bytes" json:"capacity_bytes"`
	BlockBytes    *int64 `parquet:"block_bytes" json:"block_bytes"`
	// DeviceBlocks is the pool that the device has room for beside the weights.
	DeviceBlocks *int64 `parquet:"device_blocks" json:"device_blocks"`
	// Scheduling is "synchronous", and StepBasis "fixed" or "roofline".
	Scheduling string   `parquet:"scheduling" json:"scheduling"`
	StepBasis  string   `parquet:"step_basis" json:"step_basis"`
	Warnings   []string `parquet:"warnings,list" json:"warnings"`
	// Status is StatusOK, or StatusError with the cause in Error. Such a run has no figures.
	Status Status  `parquet:"status" json:"status"`
	Error  *string `parquet:"error" json:"error"`
}

// KVSettings are the server's settings, with every default filled in.
type KVSettings struct {
	// StepMs is nil where steps are timed by the roofline.
	StepMs                    *float64 `parquet:"step_ms" json:"step_ms"`
	HashBlockTokens           int64    `parquet:"hash_block_tokens" json:"hash_block_tokens"`
	BlockSize                 int64    `parquet:"block_size" json:"block_size"`
	MaxNumBatchedTokens       int64    `parquet:"max_num_batched_tokens" json:"max_num_batched_tokens"`
	MaxNumSeqs                int64    `parquet:"max_num_seqs" json:"max_num_seqs"`
	MaxModelLen               int64    `parquet:"max_model_len" json:"max_model_len"`
	LongPrefillTokenThreshold int64    `parquet:"long_prefill_token_threshold" json:"long_prefill_token_threshold"`
	// These three are nil for any policy but vllm.
	EnablePrefixCaching *bool    `parquet:"enable_prefix_caching" json:"enable_prefix_caching"`
	Watermark           *float64 `parquet:"watermark" json:"watermark"`
	Release             *string  `parquet:"release" json:"release"`

	TensorParallelSize   int64   `parquet:"tensor_parallel_size" json:"tensor_parallel_size"`
	PipelineParallelSize int64   `parquet:"pipeline_parallel_size" json:"pipeline_parallel_size"`
	KVCacheDtype         string  `parquet:"kv_cache_dtype" json:"kv_cache_dtype"`
	GPUMemoryUtilization float64 `parquet:"gpu_memory_utilization" json:"gpu_memory_utilization"`
	Speedup              float64 `parquet:"speedup" json:"speedup"`
	OnlyModel            *string `parquet:"only_model" json:"only_model"`
}

// KVTotals are what the scheduler counted.
type KVTotals struct {
	// Requests were served to their end. RejectedRequests never could be, and count nowhere else.
	Requests         int64 `parquet:"requests" json:"requests"`
	RejectedRequests int64 `parquet:"rejected_requests" json:"rejected_requests"`
	Steps            int64 `parquet:"steps" json:"steps"`
	LastTick         int64 `parquet:"last_tick" json:"last_tick"`
	Preemptions      int64 `parquet:"preemptions" json:"preemptions"`
	// These six are vLLM's own counters, as the release keeps them. Queries and hits are in tokens.
	PrefixLookups    int64 `parquet:"prefix_lookups" json:"prefix_lookups"`
	PrefixQueries    int64 `parquet:"prefix_queries" json:"prefix_queries"`
	PrefixHits       int64 `parquet:"prefix_hits" json:"prefix_hits"`
	PreemptedLookups int64 `parquet:"preempted_lookups" json:"preempted_lookups"`
	PreemptedQueries int64 `parquet:"preempted_queries" json:"preempted_queries"`
	PreemptedHits    int64 `parquet:"preempted_hits" json:"preempted_hits"`
	// FirstAdmissionHits counts the tokens that each request found cached, once.
	FirstAdmissionHits int64 `parquet:"first_admission_hits" json:"first_admission_hits"`
	PromptTokens       int64 `parquet:"prompt_tokens" json:"prompt_tokens"`
	OutputTokens       int64 `parquet:"output_tokens" json:"output_tokens"`
	// ScheduledTokens includes RecomputedTokens, which a request had once and lost to a preemption.
	ScheduledTokens  int64 `parquet:"scheduled_tokens" json:"scheduled_tokens"`
	RecomputedTokens int64 `parquet:"recomputed_tokens" json:"recomputed_tokens"`
	// A policy without blocks counts its bytes in blocks, rounded up.
	AllocatedBlocks int64 `parquet:"allocated_blocks" json:"allocated_blocks"`
	EvictedBlocks   int64 `parquet:"evicted_blocks" json:"evicted_blocks"`
	PeakUsedBlocks  int64 `parquet:"peak_used_blocks" json:"peak_used_blocks"`
	PeakRunning     int64 `parquet:"peak_running" json:"peak_running"`
	PeakWaiting     int64 `parquet:"peak_waiting" json:"peak_waiting"`
}

// KVMeasures are what a run achieved. Shares run from 0 to 1.
type KVMeasures struct {
	// Reuse is FirstAdmissionHits over PromptTokens, and ReuseCeiling what it would be if nothing
	// were ever evicted. Both are nil for a log that says nothing of prefixes.
	Reuse        *float64 `parquet:"reuse" json:"reuse"`
	ReuseCeiling *float64 `parquet:"reuse_ceiling" json:"reuse_ceiling"`
	// VLLMHitRate is PrefixHits over PrefixQueries.
	VLLMHitRate *float64 `parquet:"vllm_hit_rate" json:"vllm_hit_rate"`
	// MeanBatch is the mean number of requests that a step schedules.
	MeanBatch *float64 `parquet:"mean_batch" json:"mean_batch"`
	// A request queues from its arrival to its first admission.
	MeanQueueNs int64 `parquet:"mean_queue_ns" json:"mean_queue_ns"`
	P99QueueNs  int64 `parquet:"p99_queue_ns" json:"p99_queue_ns"`
	// MemoryBoundShare is the share of steps that preempted a request, or refused one, for lack of memory.
	MemoryBoundShare *float64 `parquet:"memory_bound_share" json:"memory_bound_share"`
	// ElapsedNs runs from the first arrival to the last step's end. StallNs is the part that went on
	// the allocator's and the driver's calls, and on moving BytesMoved.
	ElapsedNs             int64    `parquet:"elapsed_ns" json:"elapsed_ns"`
	StallNs               int64    `parquet:"stall_ns" json:"stall_ns"`
	BytesMoved            int64    `parquet:"bytes_moved" json:"bytes_moved"`
	OutputTokensPerSecond *float64 `parquet:"output_tokens_per_second" json:"output_tokens_per_second"`
	// TokenShareOfHeld is how much of the memory that running requests hold has tokens in it.
	TokenShareOfHeld *float64 `parquet:"token_share_of_held" json:"token_share_of_held"`
}

// KVMemory says where the pool goes, as means over the time of all steps. The shares add up to 1,
// and are nil for an unlimited cache.
type KVMemory struct {
	// TokenShare holds the tokens of running requests; a shared block counts once.
	TokenShare *float64 `parquet:"token_share" json:"token_share"`
	// ReservedShare is held by a request that will fill it later, and WastedShare by one that never will.
	ReservedShare *float64 `parquet:"reserved_share" json:"reserved_share"`
	WastedShare   *float64 `parquet:"wasted_share" json:"wasted_share"`
	// CachedShare is free, and still has tokens that a look-up can find.
	CachedShare *float64 `parquet:"cached_share" json:"cached_share"`
	// StrandedShare is empty while a request lacks memory, and IdleShare while none does.
	StrandedShare *float64 `parquet:"stranded_share" json:"stranded_share"`
	IdleShare     *float64 `parquet:"idle_share" json:"idle_share"`
}

// AsRun wraps the row for what handles runs of any kind, such as a sweep. See [Run.KV].
func (kv KVRun) AsRun() Run {
	kv.Warnings = append([]string{}, kv.Warnings...) // a list in JSON, whether the row was stored or not
	return Run{
		Identity: Identity{
			RunID: kv.RunID, Trace: kv.Traffic, TraceHash: kv.TrafficHash, Policy: kv.Policy, Spec: kv.Spec,
			Hardware: kv.Hardware, NeedsFuture: kv.NeedsFuture, Warnings: kv.Warnings,
		},
		Outcome: Outcome{Status: kv.Status, Error: kv.Error},
		KV:      &kv,
	}
}

// withValidText mends the text that comes from users' files, as for any other row.
func (kv KVRun) withValidText() KVRun {
	kv.Traffic, kv.Hardware = plaintext.Valid(kv.Traffic), plaintext.Valid(kv.Hardware)
	for _, text := range []**string{&kv.Model, &kv.OnlyModel, &kv.Error} {
		if *text != nil {
			*text = new(plaintext.Valid(**text))
		}
	}
	kv.Warnings = mend(kv.Warnings, func(warning *string) *string { return warning })
	return kv
}

// KVRows returns the rows of those runs that are of a KV cache.
func KVRows(runs []Run) []KVRun {
	var rows []KVRun
	for _, run := range runs {
		if run.KV != nil {
			rows = append(rows, *run.KV)
		}
	}
	return rows
}
