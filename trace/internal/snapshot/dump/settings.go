package dump

import (
	"fmt"
	"math/bits"
	"regexp"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/snapshot/pickle"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Settings are the recorded allocator's settings when the snapshot was taken.
type Settings struct {
	torchconf.Sizes
	GCThreshold float64
	// Fraction is per_process_memory_fraction as the user wrote it, or empty.
	Fraction string
	// Expandable starts as StoredExpandable, and the reader corrects it by the history.
	Expandable, StoredExpandable bool
	// HasExpandable says that the file has that key.
	HasExpandable bool
	// Stored says that the file has allocator_settings. Without them, these are the defaults.
	Stored bool
	// Conf is the last string of settings that the job applied, and Variable the name that it is listed under.
	Conf     []model.Setting
	Variable string
	// These say which keys allocator_settings has: only XPU's two, some of ROCm's, and graph_capture_record_stream_reuse.
	XPU, HIPKeys, HasCaptureReuse bool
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
	has := func(key string) bool { return f.Get(dict, key) != 0 }
	for _, variable := range []string{"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_ALLOC_CONF"} {
		if conf := f.Text(f.Get(dict, variable)); has(variable) && len(s.Conf) == 0 && (conf != "" || s.Variable == "") {
			s.Variable = variable
			s.readConf(conf)
		}
	}
	s.XPU = s.Variable == "PYTORCH_ALLOC_CONF" && !has("max_split_size")
	s.StoredExpandable, s.HasExpandable = s.Expandable, has("expandable_segments")
	s.HIPKeys = has("release_lock_on_hipmalloc") || has("pinned_use_hip_host_register")
	s.HasCaptureReuse = has("graph_capture_record_stream_reuse")
	if size, _ := f.Int(f.Get(dict, "max_split_size")); size > 0 && units.Bytes(size) < units.MaxBytes {
		s.MaxSplit = max(units.Bytes(size).RoundDown(units.MiB), s.LargeSegment)
	}
	return s, nil
}

// confItem matches up to a comma that lies outside brackets.
var confItem = regexp.MustCompile(`(\[[^\]]*\]|[^,])+`)

// readConf takes from the environment variable's text the settings that the snapshot has nowhere else.
func (s *Settings) readConf(conf string) {
	values := map[string]string{}
	for _, item := range confItem.FindAllString(strings.Join(strings.Fields(strings.ToValidUTF8(conf, "\ufffd")), ""), -1) {
		key, value, _ := strings.Cut(item, ":")
		s.Conf, values[key] = append(s.Conf, model.Setting{Key: key, Value: value}), value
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
