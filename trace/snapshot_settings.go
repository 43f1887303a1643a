package trace

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/pickle"
	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/units"
)

// snapshotSettings are the recorded allocator's settings when the snapshot was taken.
type snapshotSettings struct {
	torchconf.Sizes
	gcThreshold float64
	// fraction is per_process_memory_fraction as it was written, if it was.
	fraction string
	// stored says that the file has allocator_settings.
	stored, expandable, ascend bool
}

func (f *snapshotFile) settings() (snapshotSettings, error) {
	dict := f.Get(f.Root, "allocator_settings")
	s := snapshotSettings{Sizes: torchconf.DefaultSizes(), stored: dict.Kind() == pickle.Dict}
	s.expandable = f.Get(dict, "expandable_segments").True()
	if threshold, _ := f.Float(f.Get(dict, "garbage_collection_threshold")); threshold > 0 && threshold < 1 {
		s.gcThreshold = threshold
	}
	for slot := range s.Divisions {
		count, _ := f.Bits(f.Get(f.Get(dict, "roundup_power2_divisions"), strconv.Itoa(1<<slot)))
		if bits.OnesCount64(count) > 1 || count > 1<<31 {
			return s, fmt.Errorf("roundup_power2_divisions has %d, which is not a power of two", int64(count))
		}
		if count > 1 {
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

// readConf takes from the string the settings that the snapshot has nowhere else.
func (s *snapshotSettings) readConf(conf string) {
	items, _ := options.Split(strings.Join(strings.Fields(conf), "")) // PyTorch accepted it, so it is sound.
	values := map[string]string{}
	for _, item := range items {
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
		s.fraction = values["per_process_memory_fraction"]
	}
}

// spec spells the settings as a SPEC. The fraction is left out: it is a share of a device that
// the snapshot does not name.
func (s *snapshotSettings) spec(more ...string) string {
	var items []string
	add := func(differs bool, key string, value any) {
		if differs {
			items = append(items, fmt.Sprintf("%s:%v", key, value))
		}
	}
	divisions, _ := s.Divisions.MarshalText()
	add(s.expandable, "expandable_segments", "True")
	add(s.MaxSplit != torchconf.Unlimited, "max_split_size_mb", int64(s.MaxSplit/units.MiB))
	add(s.OversizeSlack != s.LargeSegment, "max_non_split_rounding_mb", int64(s.OversizeSlack/units.MiB))
	add(len(divisions) > 0, "roundup_power2_divisions", string(divisions))
	add(s.gcThreshold > 0, "garbage_collection_threshold", s.gcThreshold)
	add(s.LargeSegment != torchconf.DefaultLargeSegment, "large_segment_size_mb", int64(s.LargeSegment/units.MiB))
	items, name := append(items, more...), "torch"
	if s.ascend {
		name = "torch-npu"
		if s.Padding == 0 {
			items = append(items, "padding=0")
		}
	}
	return strings.TrimSuffix(name+":"+strings.Join(items, ","), ":")
}

// recognizeAllocator names the recorded policy, and those that only a replay can tell from it.
func (s *snapshot) recognizeAllocator() {
	settings := &s.settings
	ordinary, expandable := s.kindsOfGrowth()
	if ordinary != expandable {
		settings.expandable = expandable
	}
	mayBeAscend := !settings.stored && !s.timed
	if mayBeAscend && s.looksPadded() {
		settings.ascend, settings.Padding = true, torchconf.AscendPadding
	}
	policies := []string{settings.spec(), settings.spec("tie_break=age")}
	if other := *settings; mayBeAscend {
		other.ascend = !other.ascend
		policies = append(policies, other.spec())
	}
	s.header.Recorded.Policies = policies

	switch {
	case settings.ascend:
		input.Warnf(&s.header, "The snapshot was taken for an Ascend NPU's, from its layout and block sizes. It stores no settings, so they were taken to be %s.", policies[0])
	case !settings.stored && ordinary != expandable:
		input.Warnf(&s.header, "The snapshot stores no allocator settings, so they were taken to be %s.", policies[0])
	}
	if ordinary && expandable {
		input.Warnf(&s.header, "The history has both ordinary and expandable segments, so the setting changed during the run; a replay keeps the last one throughout.")
	}
	if settings.fraction != "" {
		input.Warnf(&s.header, "The run had per_process_memory_fraction:%s of a device whose size the snapshot does not store; give the bytes with --limit.", settings.fraction)
	}
}

// kindsOfGrowth reports whether the allocator grew by segments and by pages: in the history or,
// if it did not grow there, before.
func (s *snapshot) kindsOfGrowth() (ordinary, expandable bool) {
	for i := range s.history.length {
		action := s.history.at(i).action
		ordinary, expandable = ordinary || action == actionSegmentAlloc, expandable || action == actionSegmentMap
	}
	if ordinary || expandable {
		return ordinary, expandable
	}
	expandable = slices.ContainsFunc(s.final, func(f finalSegment) bool { return f.expandable })
	if s.settings.stored && expandable && slices.ContainsFunc(s.final, func(f finalSegment) bool { return !f.expandable }) {
		expandable = s.settings.expandable
	}
	return !expandable && len(s.final) > 0, expandable
}
