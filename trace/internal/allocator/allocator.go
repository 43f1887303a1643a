// Package allocator describes, as values, the allocators that readers recognise in a recording.
// It is the one place that prints them as the SPECs which a trace's header stores.
package allocator

import (
	"fmt"
	"strings"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/units"
)

// The hardware profiles that go with the allocators of NPUs, for Recorded.Profile.
const (
	AscendProfile = "ascend-910b"
	TPUProfile    = "tpu-v5e"
	ModelProfile  = "ethos-u65"
)

// Specs prints allocators for Recorded.Policies.
func Specs[A fmt.Stringer](likeliestFirst ...A) []string {
	specs := make([]string, len(likeliestFirst))
	for i, a := range likeliestFirst {
		specs[i] = a.String()
	}
	return specs
}

// Torch is PyTorch's caching allocator or, with Ascend, torch_npu's.
type Torch struct {
	torchconf.Sizes
	Expandable, Ascend bool
	// GCThreshold is garbage_collection_threshold, or 0.
	GCThreshold float64
	// TieByAge says that of two free blocks of one size, the older segment's is taken.
	TieByAge bool
	// PoolRetry is the policy's option pool_retry, or empty for its default.
	PoolRetry string
}

// Resettable returns, in PyTorch's syntax, the settings that go back to their defaults whenever a
// program applies a string without them.
func (t Torch) Resettable() string { return strings.Join(t.resettable(), ",") }

// Switched returns the string that switches expandable segments and keeps the other settings.
func (t Torch) Switched(on bool) string {
	s := t.resettable()
	s.add(on, "expandable_segments:True")
	s.add(!on, "expandable_segments:False")
	return strings.Join(s, ",")
}

func (t Torch) resettable() (s settings) {
	divisions, _ := t.Divisions.MarshalText()
	s.add(t.MaxSplit != torchconf.Unlimited, "max_split_size_mb:%d", int64(t.MaxSplit/units.MiB))
	s.add(t.OversizeSlack != t.LargeSegment, "max_non_split_rounding_mb:%d", int64(t.OversizeSlack/units.MiB))
	s.add(len(divisions) > 0, "roundup_power2_divisions:%s", divisions)
	s.add(t.GCThreshold > 0, "garbage_collection_threshold:%v", t.GCThreshold)
	return s
}

func (t Torch) String() string {
	var s settings
	s.add(t.Expandable, "expandable_segments:True")
	s = append(s, t.resettable()...)
	s.add(t.LargeSegment != torchconf.DefaultLargeSegment, "large_segment_size_mb:%d", int64(t.LargeSegment/units.MiB))
	s.add(t.TieByAge, "tie_break=age")
	s.add(t.PoolRetry != "", "pool_retry=%s", t.PoolRetry)
	if !t.Ascend {
		return s.spec("torch")
	}
	s.add(t.Padding == 0, "padding=0")
	return s.spec("torch-npu")
}

// BFC is XLA's allocator. The zero value has JAX's defaults.
type BFC struct{ Growing, Unpartitioned, GarbageCollection bool }

func (b BFC) String() string {
	var s settings
	s.add(b.Growing, "preallocate=false")
	s.add(b.Unpartitioned, "spatial_partitioning=false")
	s.add(b.GarbageCollection, "garbage_collection=true")
	return s.spec("bfc")
}

// RMMPool is the SPEC of RMM's pool resource, of which a log shows no settings.
const RMMPool = "rmm-pool"

// TFLM is the SPEC of TensorFlow Lite Micro's planner.
const TFLM = "tflm"

// TPU is the SPEC of the policy that is nearest to a TPU's allocator, which is not modelled.
const TPU = "best-fit"

// settings are those of a SPEC that differ from the policy's defaults.
type settings []string

func (s *settings) add(differs bool, format string, values ...any) {
	if differs {
		*s = append(*s, fmt.Sprintf(format, values...))
	}
}

func (s *settings) spec(name string) string {
	return strings.TrimSuffix(name+":"+strings.Join(*s, ","), ":")
}
