package torch

import (
	"cmp"
	"fmt"
	"math/bits"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/units"
)

// Options are the placement options of PYTORCH_CUDA_ALLOC_CONF, under PyTorch's own keys.
type Options struct {
	Conf           string              `option:"conf" help:"a whole PYTORCH_CUDA_ALLOC_CONF string; its keys are the options below" tune:"-"`
	Expandable     bool                `option:"expandable_segments" help:"map pages into one growing range per stream, in place of separate segments"`
	MaxSplitMB     int64               `option:"max_split_size_mb" help:"never split a block of this many MiB or more; 0 for no limit" min:"0" tune:"20..2048"`
	NonSplitMB     int64               `option:"max_non_split_rounding_mb" help:"MiB by which such a block may exceed a request; 0 for large_segment_size_mb" min:"0" tune:"20..1024"`
	Divisions      torchconf.Divisions `option:"roundup_power2_divisions" help:"round requests to this many steps between powers of two: 4, or [256:2,>:8] by MiB" tune:"2,4,8,16,32"`
	GCThreshold    float64             `option:"garbage_collection_threshold" help:"share of the limit above which old idle segments are freed; needs a limit; 0 for never" min:"0" tune:"0..0.9"`
	LargeSegmentMB int64               `option:"large_segment_size_mb" help:"MiB of a segment for requests of 1 to 10 MiB, and of a large expandable page" min:"11" max:"1048576" tune:"11..256"`
	Fraction       float64             `option:"per_process_memory_fraction" help:"limit as a share of the device's memory; 1 for none" min:"0" max:"1" tune:"-"`
	TieBreak       string              `option:"tie_break" help:"which of equal free blocks wins: the lowest address (to 2.11), or the oldest segment (newer releases)" choices:"address,age" tune:"-" model:"only"`
	PoolRetry      string              `option:"pool_retry" help:"which requests for a private pool free the cache and retry: none to 2.11, later those outside a graph capture" choices:"never,default_stream,always" tune:"-" model:"only"`
	FixedSizes
}

// FixedSizes are constants in PyTorch's source. The model can vary them; no job can.
type FixedSizes struct {
	Rounding          units.Bytes `option:"rounding" help:"fixed in PyTorch: what every request is rounded up to; itself rounded up to a power of two" min:"256" max:"1MiB" model:"only"`
	SmallThreshold    units.Bytes `option:"small_threshold" help:"fixed in PyTorch: the largest request that the small pool serves" min:"4KiB" max:"32MiB" model:"only"`
	SmallSegmentMB    int64       `option:"small_segment_mb" help:"fixed in PyTorch: MiB of a segment of the small pool, and of its expandable page" min:"2" max:"64" model:"only"`
	OwnSegmentMB      int64       `option:"own_segment_mb" help:"fixed in PyTorch: MiB from which a request gets a segment made to measure" min:"1" max:"256" model:"only"`
	SegmentRoundingMB int64       `option:"segment_rounding_mb" help:"fixed in PyTorch: MiB to which such a segment is rounded up" min:"2" max:"256" model:"only"`
	SmallSplit        units.Bytes `option:"small_split" help:"fixed in PyTorch: the least remainder that is split off a small or expandable block" min:"256" max:"1MiB" model:"only"`
	LargeSplit        units.Bytes `option:"large_split" help:"fixed in PyTorch: a remainder above this is split off any other block" min:"0" max:"64MiB" model:"only"`
}

var pytorchSizes = FixedSizes{
	Rounding: torchconf.Granule, SmallThreshold: torchconf.LargestSmall, SmallSegmentMB: 2, OwnSegmentMB: 10, SegmentRoundingMB: 2,
	SmallSplit: torchconf.Granule, LargeSplit: torchconf.LargestSmall,
}

// modelOnly are the keys that PyTorch's variable does not have.
var modelOnly = func() map[string]bool {
	keys := map[string]bool{}
	for _, option := range options.Axes(NPUOptions{}) {
		keys[option.Key] = option.ModelOnly
	}
	return keys
}()

// NPUOptions are those of PYTORCH_NPU_ALLOC_CONF.
type NPUOptions struct {
	Options
	BaseAlignmentKB int64       `option:"base_addr_aligned_kb" help:"KiB to which expandable blocks of 2 MiB or more are aligned; 0 for none" min:"0" max:"16"`
	PageMB          int64       `option:"segment_size_mb" help:"MiB of a large expandable page, unless large_segment_size_mb is set" min:"20" max:"512"`
	PageSize        string      `option:"page_size" help:"1g makes large segments and pages multiples of 1 GiB" choices:"2m,1g"`
	Padding         units.Bytes `option:"padding" help:"bytes added to every request; 0 on Ascend 950 and later" max:"512" tune:"-" model:"only"`
}

var defaults = Options{LargeSegmentMB: int64(torchconf.DefaultLargeSegment / units.MiB), Fraction: 1, TieBreak: "address", PoolRetry: "never", FixedSizes: pytorchSizes}

// CUDA defines the policy torch.
var CUDA = api.Definition[Options]{
	Name:     torchconf.Policy,
	Summary:  "PyTorch's CUDA and ROCm caching allocator; also takes PyTorch's own key:value string",
	Defaults: defaults,
	New:      func(env api.Env, o Options) (api.Policy, error) { return newAllocator(env, o.rules()), nil },
	Traits:   func(Options) api.Traits { return api.Traits{OwnLimit: true} },
	Variants: []string{
		"expandable_segments=true", "max_split_size_mb=20,max_non_split_rounding_mb=64", "tie_break=age",
		"roundup_power2_divisions=4,large_segment_size_mb=11", "expandable_segments=true,large_segment_size_mb=11,max_split_size_mb=32",
		"garbage_collection_threshold=0.3,per_process_memory_fraction=0.9", "pool_retry=always",
		"rounding=256,small_threshold=8MiB,small_segment_mb=3,own_segment_mb=64,segment_rounding_mb=7,small_split=64KiB,large_split=0",
		"expandable_segments=true,rounding=64KiB,small_threshold=4KiB,small_segment_mb=5,small_split=1MiB",
	},
}

// NPU defines the policy torch-npu.
var NPU = api.Definition[NPUOptions]{
	Name:     "torch-npu",
	Summary:  "torch_npu's caching allocator for Ascend: PyTorch's, with padded requests",
	Defaults: NPUOptions{Options: defaults, BaseAlignmentKB: 16, PageMB: 20, PageSize: "2m", Padding: torchconf.AscendPadding},
	New:      func(env api.Env, o NPUOptions) (api.Policy, error) { return newAllocator(env, o.rules()), nil },
	Traits:   func(NPUOptions) api.Traits { return api.Traits{OwnLimit: true} },
	Variants: []string{"expandable_segments=true", "expandable_segments=true,segment_size_mb=40,padding=0"},
}

// Validate refuses what PyTorch refuses, and gives settings that behave alike one spelling.
func (o *Options) Validate() error {
	const mostMB = int64(units.MaxBytes / units.MiB)
	for _, size := range []struct {
		key string
		mb  *int64
	}{{"max_split_size_mb", &o.MaxSplitMB}, {"max_non_split_rounding_mb", &o.NonSplitMB}} {
		if *size.mb != 0 && *size.mb < o.LargeSegmentMB {
			return options.Errorf(size.key, "option %s: %d is too small: it must be at least %d, the large segment size",
				size.key, *size.mb, o.LargeSegmentMB)
		}
		*size.mb = min(*size.mb, mostMB)
	}
	if o.GCThreshold >= 1 {
		return options.Errorf("garbage_collection_threshold", "option garbage_collection_threshold: it must be below 1")
	}
	if o.NonSplitMB == o.LargeSegmentMB {
		o.NonSplitMB = 0
	}
	o.Rounding = 1 << bits.Len64(uint64(o.Rounding-1))
	return nil
}

// Resolve notes each fixed size that was changed, since such a result is of no PyTorch that a job can run.
func (o *Options) Resolve(r *options.Resolution) error {
	for _, s := range options.Changed(options.Describe(&pytorchSizes), options.Describe(&o.FixedSizes)) {
		r.Notes = append(r.Notes, fmt.Sprintf("The option %s is a constant in PyTorch's source, which no setting changes.", s.Key))
	}
	return nil
}

// Validate adds torch_npu's own refusal to PyTorch's.
func (o *NPUOptions) Validate() error {
	if o.Expandable && (o.MaxSplitMB != 0 || o.GCThreshold != 0) {
		return options.Errorf("expandable_segments",
			"torch_npu does not allow expandable_segments with max_split_size_mb or garbage_collection_threshold")
	}
	return o.Options.Validate()
}

// rules are the options in the form that the model uses.
type rules struct {
	torchconf.Sizes
	expandable, oldestFirst bool
	gcThreshold, fraction   float64
	// retriesOnDefault and retriesOnOthers say on which streams a request for a private pool is retried.
	retriesOnDefault, retriesOnOthers bool
	smallSplit, largeSplit            units.Bytes
	// largeGranule is what large segments are rounded to, and largePage the large expandable page.
	largeGranule, largePage units.Bytes
	// baseAlignment is what large expandable blocks are moved up to if they still fit, or 0.
	baseAlignment units.Bytes
}

func (o *Options) rules() rules {
	large := units.Bytes(o.LargeSegmentMB) * units.MiB
	return rules{
		Sizes: torchconf.Sizes{
			Divisions: o.Divisions, LargeSegment: large,
			MaxSplit:      cmp.Or(units.Bytes(o.MaxSplitMB)*units.MiB, torchconf.Unlimited),
			OversizeSlack: cmp.Or(units.Bytes(o.NonSplitMB)*units.MiB, large),
			Granule:       o.Rounding, LargestSmall: o.SmallThreshold, SmallSegment: units.Bytes(o.SmallSegmentMB) * units.MiB,
			OwnSegment: units.Bytes(o.OwnSegmentMB) * units.MiB, SegmentGranule: units.Bytes(o.SegmentRoundingMB) * units.MiB,
		},
		expandable: o.Expandable, oldestFirst: o.TieBreak == "age", gcThreshold: o.GCThreshold, fraction: o.Fraction,
		retriesOnDefault: o.PoolRetry != "never", retriesOnOthers: o.PoolRetry == "always",
		smallSplit: o.SmallSplit, largeSplit: o.LargeSplit, largeGranule: 1, largePage: large,
	}
}

func (o *NPUOptions) rules() rules {
	rules := o.Options.rules()
	rules.Padding, rules.baseAlignment = o.Padding, units.Bytes(o.BaseAlignmentKB)*units.KiB
	// torch_npu itself compares with the default: large_segment_size_mb:20 counts as not set.
	if rules.LargeSegment == torchconf.DefaultLargeSegment {
		rules.largePage = units.Bytes(o.PageMB) * units.MiB
	}
	if o.PageSize == "1g" {
		rules.largeGranule, rules.largePage = units.GiB, units.GiB
	}
	return rules
}
