package torchconf

import "slices"

// KeysWithoutEffect are PyTorch's keys that change nothing in a replay, each with the reason.
var KeysWithoutEffect = map[string]string{
	"release_lock_on_cudamalloc":           "does not affect placement",
	"release_lock_on_hipmalloc":            "does not affect placement",
	"graph_capture_record_stream_reuse":    "changes when frees complete, which a replay takes from the trace",
	"multi_stream_lazy_reclaim":            "changes when frees complete, which a replay takes from the trace",
	"throw_on_cudamalloc_oom":              "is not modelled: a request that fails is always retried",
	"expandable_segments_reserve":          "is not modelled: a range is always 9/8 of the device",
	"expandable_segments_reserve_by_class": "is not modelled: a range is always 9/8 of the device",
	"pinned_use_cuda_host_register":        "concerns host memory only",
	"pinned_use_hip_host_register":         "concerns host memory only",
	"pinned_num_register_threads":          "concerns host memory only",
	"pinned_reserve_segment_size_mb":       "concerns host memory only",
	"pinned_use_background_threads":        "concerns host memory only",
	"pinned_free_catch_all":                "concerns host memory only",
	"pinned_max_round_threshold_mb":        "concerns host memory only",
	"pinned_max_cached_size_mb":            "concerns host memory only",
}

var modelledKeys = []string{
	"backend", "expandable_segments", "garbage_collection_threshold", "large_segment_size_mb", "max_non_split_rounding_mb",
	"max_split_size_mb", "per_process_memory_fraction", "roundup_power2_divisions",
}

// Knows reports whether a key of PyTorch's is modelled, or known to have no effect.
func Knows(key string) bool {
	return KeysWithoutEffect[key] != "" || slices.Contains(modelledKeys, key)
}

// Policy names the model of this allocator, which a job is taken to have if its trace does not say.
const Policy = "torch"
