package dump

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/snapshot/pickle"
	"github.com/allocsim/allocsim/units"
)

// Settings are the recorded allocator's settings when the snapshot was taken.
type Settings struct {
	torchconf.Sizes
	GCThreshold float64
	// Fraction is per_process_memory_fraction as the user wrote it, or empty.
	Fraction   string
	Expandable bool
	// Stored says that the file has allocator_settings. Without them, these are the defaults.
	Stored bool
}

func (f *file) settings() (Settings, error) {
	dict := f.Get(f.Root, "allocator_settings")
	s := Settings{Sizes: torchconf.DefaultSizes(), Stored: dict.Kind() == pickle.Dict}
	s.Expandable = f.Get(dict, "expandable_segments").True()
	if threshold, _ := f.Float(f.Get(dict, "garbage_collection_threshold")); threshold > 0 && threshold < 1 {
		s.GCThreshold = threshold
	}
	for slot := range s.Divisions {
		count, _ := f.Bits(f.Get(f.Get(dict, "roundup_power2_divisions"), strconv.Itoa(1<<slot)))
		if bits.OnesCount64(count) > 1 || count > 1<<31 {
			return s, fmt.Errorf("roundup_power2_divisions has %d, which is not a power of two", int64(count))
		}
		if count > 1 { // 1 means the same as 0.
			s.Divisions[slot] = uint32(count)
		}
	}
	for _, key := range []string{"PYTORCH_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"} {
		if conf := f.Text(f.Get(dict, key)); conf != "" {
			s.readConf(conf)
		}
	}
	if size, _ := f.Int(f.Get(dict, "max_split_size")); size > 0 && units.Bytes(size) < units.MaxBytes {
		s.MaxSplit = max(units.Bytes(size).RoundDown(units.MiB), s.LargeSegment)
	}
	return s, nil
}

// readConf takes from the environment variable's text the settings that the snapshot has nowhere else.
func (s *Settings) readConf(conf string) {
	values := map[string]string{}
	// This also splits a list in brackets, but no setting that is read here takes one.
	for item := range strings.SplitSeq(strings.Join(strings.Fields(conf), ""), ",") {
		key, value, _ := strings.Cut(item, ":")
		values[key] = value
	}
	if mb, err := strconv.ParseUint(values["large_segment_size_mb"], 10, 20); err == nil && units.Bytes(mb)*units.MiB > torchconf.OwnSegment {
		s.LargeSegment = units.Bytes(mb) * units.MiB
	}
	s.OversizeSlack = s.LargeSegment
	if mb, err := strconv.ParseUint(values["max_non_split_rounding_mb"], 10, 40); err == nil {
		s.OversizeSlack = max(units.Bytes(mb)*units.MiB, s.LargeSegment)
	}
	if share, err := strconv.ParseFloat(values["per_process_memory_fraction"], 64); err == nil && share < 1 {
		s.Fraction = values["per_process_memory_fraction"]
	}
}
