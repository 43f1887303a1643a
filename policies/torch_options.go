package policies

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/units"
)

// torchOptions are the placement options of PYTORCH_CUDA_ALLOC_CONF, under PyTorch's own keys.
type torchOptions struct {
	Conf           string              `option:"conf" help:"a whole PYTORCH_CUDA_ALLOC_CONF string; its keys are the options below"`
	Expandable     bool                `option:"expandable_segments" help:"map pages into one growing range per stream, in place of separate segments"`
	MaxSplitMB     int64               `option:"max_split_size_mb" help:"never split a block of this many MiB or more; 0 for no limit" min:"0"`
	NonSplitMB     int64               `option:"max_non_split_rounding_mb" help:"MiB by which such a block may exceed a request; 0 for large_segment_size_mb" min:"0"`
	Divisions      torchconf.Divisions `option:"roundup_power2_divisions" help:"round requests to this many steps between powers of two: 4, or [256:2,>:8] by MiB"`
	GCThreshold    float64             `option:"garbage_collection_threshold" help:"share of the limit above which old idle segments are freed; needs a limit; 0 for never" min:"0"`
	LargeSegmentMB int64               `option:"large_segment_size_mb" help:"MiB of a segment for requests of 1 to 10 MiB, and of a large expandable page" min:"11" max:"1048576"`
	Fraction       float64             `option:"per_process_memory_fraction" help:"limit as a share of the device's memory; 1 for none" min:"0" max:"1"`
	TieBreak       string              `option:"tie_break" help:"which of equal free blocks wins: the lowest address (to 2.11), or the oldest segment (newer releases)" choices:"address,age"`
}

// npuOptions are those of PYTORCH_NPU_ALLOC_CONF.
type npuOptions struct {
	torchOptions
	BaseAlignmentKB int64       `option:"base_addr_aligned_kb" help:"KiB to which expandable blocks of 2 MiB or more are aligned; 0 for none" min:"0" max:"16"`
	PageMB          int64       `option:"segment_size_mb" help:"MiB of a large expandable page, unless large_segment_size_mb is set" min:"20" max:"512"`
	PageSize        string      `option:"page_size" help:"1g makes large segments and pages multiples of 1 GiB" choices:"2m,1g"`
	Padding         units.Bytes `option:"padding" help:"bytes added to every request; 0 on Ascend 950 and later" max:"512"`
}

var torchDefaults = torchOptions{LargeSegmentMB: int64(torchconf.DefaultLargeSegment / units.MiB), Fraction: 1, TieBreak: "address"}

func init() {
	Register(Definition[torchOptions]{
		Name:     "torch",
		Summary:  "PyTorch's CUDA and ROCm caching allocator; also takes PyTorch's own key:value string",
		Defaults: torchDefaults,
		New:      func(env Env, o torchOptions) (Policy, error) { return newTorch(env, o.rules()), nil },
		Traits:   func(torchOptions) Traits { return Traits{OwnLimit: true} },
		Variants: []string{
			"expandable_segments=true", "max_split_size_mb=20,max_non_split_rounding_mb=64", "tie_break=age",
			"roundup_power2_divisions=4,large_segment_size_mb=11", "expandable_segments=true,large_segment_size_mb=11,max_split_size_mb=32",
			"garbage_collection_threshold=0.3,per_process_memory_fraction=0.9",
		},
		translate: translateTorch, format: formatTorch,
	})
	Register(Definition[npuOptions]{
		Name:     "torch-npu",
		Summary:  "torch_npu's caching allocator for Ascend: PyTorch's, with padded requests",
		Defaults: npuOptions{torchOptions: torchDefaults, BaseAlignmentKB: 16, PageMB: 20, PageSize: "2m", Padding: torchconf.AscendPadding},
		New:      func(env Env, o npuOptions) (Policy, error) { return newTorch(env, o.rules()), nil },
		Traits:   func(npuOptions) Traits { return Traits{OwnLimit: true} },
		Variants: []string{"expandable_segments=true", "expandable_segments=true,segment_size_mb=40,padding=0"},

		translate: translateTorch, format: formatTorch,
	})
}

// Validate refuses what PyTorch refuses, and gives settings that behave alike one spelling.
func (o *torchOptions) Validate() error {
	const mostMB = int64(units.MaxBytes / units.MiB)
	for _, size := range []struct {
		key string
		mb  *int64
	}{{"max_split_size_mb", &o.MaxSplitMB}, {"max_non_split_rounding_mb", &o.NonSplitMB}} {
		if *size.mb != 0 && *size.mb < o.LargeSegmentMB {
			return &options.Error{Key: size.key, Err: fmt.Errorf("option %s: %d is too small: it must be at least %d, the large segment size",
				size.key, *size.mb, o.LargeSegmentMB)}
		}
		*size.mb = min(*size.mb, mostMB)
	}
	if o.GCThreshold >= 1 {
		return &options.Error{Key: "garbage_collection_threshold", Err: errors.New("option garbage_collection_threshold: it must be below 1")}
	}
	if o.NonSplitMB == o.LargeSegmentMB {
		o.NonSplitMB = 0
	}
	return nil
}

// Validate adds torch_npu's own refusal to PyTorch's.
func (o *npuOptions) Validate() error {
	if o.Expandable && (o.MaxSplitMB != 0 || o.GCThreshold != 0) {
		return &options.Error{Key: "expandable_segments", Err: errors.New(
			"torch_npu does not allow expandable_segments with max_split_size_mb or garbage_collection_threshold")}
	}
	return o.torchOptions.Validate()
}

// torchRules are the options in the form that the model uses.
type torchRules struct {
	torchconf.Sizes
	expandable, oldestFirst bool
	gcThreshold, fraction   float64
	// largeGranule is what large segments are rounded to, and largePage the large expandable page.
	largeGranule, largePage units.Bytes
	// baseAlignment is what large expandable blocks are moved up to if they still fit, or 0.
	baseAlignment units.Bytes
}

func (o *torchOptions) rules() torchRules {
	large := units.Bytes(o.LargeSegmentMB) * units.MiB
	return torchRules{
		Sizes: torchconf.Sizes{
			Divisions: o.Divisions, LargeSegment: large,
			MaxSplit:      cmp.Or(units.Bytes(o.MaxSplitMB)*units.MiB, torchconf.Unlimited),
			OversizeSlack: cmp.Or(units.Bytes(o.NonSplitMB)*units.MiB, large),
		},
		expandable: o.Expandable, oldestFirst: o.TieBreak == "age", gcThreshold: o.GCThreshold, fraction: o.Fraction,
		largeGranule: 1, largePage: large,
	}
}

func (o *npuOptions) rules() torchRules {
	rules := o.torchOptions.rules()
	rules.Padding, rules.baseAlignment = o.Padding, units.Bytes(o.BaseAlignmentKB)*units.KiB
	if rules.LargeSegment == torchconf.DefaultLargeSegment {
		rules.largePage = units.Bytes(o.PageMB) * units.MiB
	}
	if o.PageSize == "1g" {
		rules.largeGranule, rules.largePage = units.GiB, units.GiB
	}
	return rules
}

// torchIdleKeys are PyTorch's keys that change nothing in a replay, each with the reason.
var torchIdleKeys = map[string]string{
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

// torchNonZeroKeys are those for which 0, meaning off, is the model's own addition.
var torchNonZeroKeys = []string{"max_split_size_mb", "max_non_split_rounding_mb", "garbage_collection_threshold", "roundup_power2_divisions"}

// translateTorch turns PyTorch's key:value items, bare or inside conf, into plain options.
func translateTorch(given []options.Setting) (plain []options.Setting, notes []string, err error) {
	if given, err = expandTorchConf(given); err != nil {
		return nil, nil, err
	}
	for _, s := range given {
		switch reason, idle := torchIdleKeys[s.Key]; {
		case idle:
			notes = append(notes, fmt.Sprintf("The setting %s %s.", s.Key, reason))
		case s.Key == "backend" && strings.HasSuffix(s.Value, "MallocAsync"):
			return nil, nil, &options.Error{Key: s.Key, Err: fmt.Errorf(
				"backend:%s is not modelled: it hands every request to the driver's own pool, whose rules are not published", s.Value)}
		case s.Key == "backend" && s.Value != "native":
			return nil, nil, &options.Error{Key: s.Key, Err: fmt.Errorf("unknown backend %q: only native is modelled", s.Value)}
		case s.Key != "backend":
			plain = append(plain, s)
		}
	}
	return plain, notes, nil
}

func expandTorchConf(given []options.Setting) ([]options.Setting, error) {
	var expanded []options.Setting
	for _, s := range given {
		if s.Key != "" && s.Key != "conf" {
			expanded = append(expanded, s)
			continue
		}
		// PyTorch drops all white space, even inside a word.
		items, err := options.Split(strings.Join(strings.Fields(s.Value), ""))
		if err != nil {
			return nil, &options.Error{Key: s.Key, Err: err}
		}
		for _, item := range items {
			cut := strings.IndexAny(item, ":=")
			if cut <= 0 || cut == len(item)-1 || item[:cut] == "conf" {
				return nil, &options.Error{Key: s.Key, Err: fmt.Errorf("%q is not a setting of the form key:value", item)}
			}
			setting := options.Setting{Key: item[:cut], Value: item[cut+1:]}
			// A string that is accepted here should start PyTorch too.
			if number, err := strconv.ParseFloat(setting.Value, 64); err == nil && number == 0 && item[cut] == ':' && slices.Contains(torchNonZeroKeys, setting.Key) {
				return nil, &options.Error{Key: cmp.Or(s.Key, setting.Key), Err: fmt.Errorf("PyTorch refuses %s: leave the key out to turn it off", item)}
			}
			expanded = append(expanded, setting)
		}
	}
	return expanded, nil
}

// formatTorch spells options as PyTorch does, so that they can be pasted into its variable.
// Those that only the model has keep the form key=value.
func formatTorch(changed []options.Setting) []options.Setting {
	changed = slices.Clone(changed)
	for i, s := range changed {
		if s.Key == "tie_break" || s.Key == "padding" {
			continue
		}
		if s.Value == strconv.FormatBool(true) {
			s.Value = "True"
		}
		changed[i] = options.Setting{Value: s.Key + ":" + s.Value}
	}
	return changed
}
