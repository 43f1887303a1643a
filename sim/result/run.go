// Package result holds the rows that simulations produce, and reads and writes a result folder.
//
// A value that does not apply or is unknown is nil, which is null in Parquet and JSON. Sizes are
// in bytes. Every time is modelled time, apart from those in Measured.
package result

// Status is how a run ended.
type Status string

// The statuses.
const (
	// StatusOK: every request was served.
	StatusOK Status = "ok"
	// StatusOOM: a request found no memory.
	StatusOOM Status = "oom"
	// StatusRejected: the policy refuses a request however much memory there is.
	StatusRejected Status = "rejected"
	// StatusError: the policy or the trace is at fault, and the figures stop where that showed.
	StatusError Status = "error"
)

// Smallest is the CapacityRule of a run at the smallest capacity that its policy needs.
const Smallest = "smallest"

// Record is everything that one run produced.
type Record struct {
	Run         Run
	Timeline    []Sample
	Layout      []Cell
	Profiles    []Phase
	Allocations []Allocation
	// Accounting is filled by analysis.Advise alone.
	Accounting []Account
}

// Run is a row of runs.parquet. A column that is tagged as added is nil in a folder older than it.
type Run struct {
	Identity
	Outcome
	MemoryStats
	BlockPoolStats
	Performance
	Profile
	Measured `added:"true"`
	// KV is set for a run of a KV cache, which is stored in kv.parquet. Of the fields above, such a run
	// has only its status and those of its identity that KV has too.
	KV *KVRun `parquet:"-" json:"-"`
}

// Identity says what was run.
type Identity struct {
	// RunID is a hash of the trace, the policy, the hardware and the other settings.
	RunID     string `parquet:"run_id" json:"run_id"`
	Trace     string `parquet:"trace" json:"trace"`
	TraceHash string `parquet:"trace_hash" json:"trace_hash"`
	Device    *int64 `parquet:"device" json:"device"`
	Seed      *int64 `parquet:"seed" json:"seed"`
	// Policy is the policy's name, Spec its SPEC with the options that differ from the defaults,
	// and Options all its options as a JSON object.
	Policy   string `parquet:"policy" json:"policy"`
	Spec     string `parquet:"spec" json:"spec"`
	Options  string `parquet:"options" json:"options"`
	Hardware string `parquet:"hardware" json:"hardware"`
	// CapacityBytes is the memory that the driver could give.
	CapacityBytes int64 `parquet:"capacity_bytes" json:"capacity_bytes"`
	// CapacityRule says how the capacity follows from the trace, if it does: Smallest, or a multiple
	// of the lower bound such as "1.05x".
	CapacityRule *string `parquet:"capacity_rule" json:"capacity_rule" added:"true"`
	// LimitBytes is the allocator's cap that the run was given.
	LimitBytes *int64 `parquet:"limit_bytes" json:"limit_bytes"`
	// Spill is what happens to blocks that do not fit the SRAM, on a device that has any.
	Spill *string `parquet:"spill" json:"spill"`
	// Baseline marks the recorded allocator with its recorded settings.
	Baseline    bool `parquet:"baseline" json:"baseline"`
	MovesData   bool `parquet:"moves_data" json:"moves_data"`
	NeedsFuture bool `parquet:"needs_future" json:"needs_future"`
	// Estimate marks a run that began from repacked blocks, had its kernel times scaled, or used a
	// predicted trace or an inexact model of an allocator.
	Estimate bool `parquet:"estimate" json:"estimate"`
	// Repacked marks a run that began mid-history from live blocks that were packed afresh.
	Repacked bool `parquet:"repacked" json:"repacked" added:"true"`
	// TimeBasis and PowerBasis are the weakest kind of hardware figure that the run's times and
	// its power rest on: "measured", "published" or "assumed".
	TimeBasis  string   `parquet:"time_basis" json:"time_basis"`
	PowerBasis *string  `parquet:"power_basis" json:"power_basis"`
	Warnings   []string `parquet:"warnings,list" json:"warnings"`
}

// Outcome says how the run went.
type Outcome struct {
	Status Status `parquet:"status" json:"status"`
	OOM    bool   `parquet:"oom" json:"oom"`
	// Error is the cause of any status but ok.
	Error *string `parquet:"error" json:"error"`
	// FailedRequestBytes and FailedEvent are the size and the event index of the first failure.
	FailedRequestBytes *int64 `parquet:"failed_request_bytes" json:"failed_request_bytes"`
	FailedEvent        *int64 `parquet:"failed_event" json:"failed_event"`
	// Failures counts the requests that failed; it passes 1 only in a run asked to go on.
	Failures int64 `parquet:"failures" json:"failures"`
	// MinCapacityBytes is the smallest capacity at which the run completes, if that was sought.
	MinCapacityBytes *int64 `parquet:"min_capacity_bytes" json:"min_capacity_bytes" added:"true"`
	// PeakRequestedBytes is the lower bound of any footprint, over the requests that were served.
	PeakRequestedBytes    int64    `parquet:"peak_requested_bytes" json:"peak_requested_bytes"`
	NumAllocRetries       int64    `parquet:"num_alloc_retries" json:"num_alloc_retries"`
	DriverAllocs          int64    `parquet:"driver_allocs" json:"driver_allocs"`
	DriverFrees           int64    `parquet:"driver_frees" json:"driver_frees"`
	Moves                 int64    `parquet:"moves" json:"moves"`
	BytesMoved            int64    `parquet:"bytes_moved" json:"bytes_moved"`
	BytesSpilled          *int64   `parquet:"bytes_spilled" json:"bytes_spilled"`
	InternalFragmentation *float64 `parquet:"internal_fragmentation" json:"internal_fragmentation"`
	ExternalFragmentation *float64 `parquet:"external_fragmentation" json:"external_fragmentation"`
	// PolicyStats is the policy's own statistics, as a JSON object.
	PolicyStats *string `parquet:"policy_stats" json:"policy_stats"`
}

// MemoryStats are PJRT's eleven memory statistics, at the end of the run.
type MemoryStats struct {
	BytesInUse            int64  `parquet:"bytes_in_use" json:"bytes_in_use"`
	PeakBytesInUse        int64  `parquet:"peak_bytes_in_use" json:"peak_bytes_in_use"`
	NumAllocs             int64  `parquet:"num_allocs" json:"num_allocs"`
	LargestAllocSize      int64  `parquet:"largest_alloc_size" json:"largest_alloc_size"`
	BytesLimit            *int64 `parquet:"bytes_limit" json:"bytes_limit"`
	BytesReserved         *int64 `parquet:"bytes_reserved" json:"bytes_reserved"`
	PeakBytesReserved     *int64 `parquet:"peak_bytes_reserved" json:"peak_bytes_reserved"`
	BytesReservableLimit  *int64 `parquet:"bytes_reservable_limit" json:"bytes_reservable_limit"`
	LargestFreeBlockBytes int64  `parquet:"largest_free_block_bytes" json:"largest_free_block_bytes"`
	PoolBytes             int64  `parquet:"pool_bytes" json:"pool_bytes"`
	PeakPoolBytes         int64  `parquet:"peak_pool_bytes" json:"peak_pool_bytes"`
}

// BlockPoolStats are the statistics of a pool of equal blocks, at the end of the run.
type BlockPoolStats struct {
	TotalBlocks        *int64   `parquet:"total_blocks" json:"total_blocks"`
	FreeBlocks         *int64   `parquet:"free_blocks" json:"free_blocks"`
	AllocatedBlocks    *int64   `parquet:"allocated_blocks" json:"allocated_blocks"`
	ReservedBlocks     *int64   `parquet:"reserved_blocks" json:"reserved_blocks"`
	PeakAllocated      *int64   `parquet:"peak_allocated" json:"peak_allocated"`
	TotalAllocations   *int64   `parquet:"total_allocations" json:"total_allocations"`
	TotalDeallocations *int64   `parquet:"total_deallocations" json:"total_deallocations"`
	Utilization        *float64 `parquet:"utilization" json:"utilization"`
}

// Performance is what the run cost in time and energy.
type Performance struct {
	ElapsedNs int64 `parquet:"elapsed_ns" json:"elapsed_ns"`
	// StallNs is the host's time in driver calls, in copies, and waiting for the device on the
	// allocator's behalf. Without compute events it is a lower bound.
	StallNs int64 `parquet:"stall_ns" json:"stall_ns"`
	// CrossStreamReuses counts the blocks that got memory last used by another stream, and
	// StreamWaitNs is how long their streams waited for it: nil if the trace has no kernels to tell.
	CrossStreamReuses *int64 `parquet:"cross_stream_reuses" json:"cross_stream_reuses" added:"true"`
	StreamWaitNs      *int64 `parquet:"stream_wait_ns" json:"stream_wait_ns" added:"true"`
	// MoveNs is the time of the copies that moved blocks, those in the background included.
	MoveNs            int64    `parquet:"move_ns" json:"move_ns"`
	AllocLatencyP50Ns *int64   `parquet:"alloc_latency_p50_ns" json:"alloc_latency_p50_ns"`
	AllocLatencyP90Ns *int64   `parquet:"alloc_latency_p90_ns" json:"alloc_latency_p90_ns"`
	AllocLatencyP99Ns *int64   `parquet:"alloc_latency_p99_ns" json:"alloc_latency_p99_ns"`
	AllocLatencyMaxNs *int64   `parquet:"alloc_latency_max_ns" json:"alloc_latency_max_ns"`
	TotalOperations   *int64   `parquet:"total_operations" json:"total_operations"`
	ThroughputGOPS    *float64 `parquet:"throughput_gops" json:"throughput_gops"`
	AvgPowerWatts     *float64 `parquet:"avg_power_watts" json:"avg_power_watts"`
	PeakPowerWatts    *float64 `parquet:"peak_power_watts" json:"peak_power_watts"`
	EnergyJoules      *float64 `parquet:"energy_joules" json:"energy_joules"`
}

// Profile is where the time of a run, a phase or an operation went.
type Profile struct {
	CPUTimeMs                   *float64 `parquet:"cpu_time_ms" json:"cpu_time_ms"`
	GPUTimeMs                   *float64 `parquet:"gpu_time_ms" json:"gpu_time_ms"`
	MemoryBandwidthGBs          *float64 `parquet:"memory_bandwidth_gb_s" json:"memory_bandwidth_gb_s"`
	ComputeEfficiencyPercent    *float64 `parquet:"compute_efficiency_percent" json:"compute_efficiency_percent"`
	WorkgroupUtilizationPercent *float64 `parquet:"workgroup_utilization_percent" json:"workgroup_utilization_percent"`
	// BufferPoolHitRate is the percentage of allocations served with no driver call.
	BufferPoolHitRate *float64 `parquet:"buffer_pool_hit_rate" json:"buffer_pool_hit_rate"`
}

// Measured is what a replay on a real GPU took, by the wall clock. All is nil in a simulated run.
type Measured struct {
	// MeasuredOn is the GPU's name, as its driver gives it.
	MeasuredOn *string `parquet:"measured_on" json:"measured_on" added:"true"`
	// MeasuredStallNs is the host's time in the driver's calls, copies and waits included. Of several
	// replays it is the median, and the next two are the extremes.
	MeasuredStallNs    *int64 `parquet:"measured_stall_ns" json:"measured_stall_ns" added:"true"`
	MeasuredStallMinNs *int64 `parquet:"measured_stall_min_ns" json:"measured_stall_min_ns" added:"true"`
	MeasuredStallMaxNs *int64 `parquet:"measured_stall_max_ns" json:"measured_stall_max_ns" added:"true"`
	// These are the policy's own time in one call of Alloc or Free, without the driver's.
	MeasuredPolicyMeanNs *int64 `parquet:"measured_policy_mean_ns" json:"measured_policy_mean_ns" added:"true"`
	MeasuredPolicyP50Ns  *int64 `parquet:"measured_policy_p50_ns" json:"measured_policy_p50_ns" added:"true"`
	MeasuredPolicyP99Ns  *int64 `parquet:"measured_policy_p99_ns" json:"measured_policy_p99_ns" added:"true"`
}
