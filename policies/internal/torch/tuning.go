package torch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/policies/internal/cudaasync"
)

// Tuning lists the settings of PYTORCH_CUDA_ALLOC_CONF that are worth trying.
func (o Options) Tuning() api.Tuning {
	const variable = "PYTORCH_CUDA_ALLOC_CONF"
	t, conf := o.tuning(variable), "backend:"+asyncBackend
	var kept []api.Setting
	if o.Fraction < 1 {
		kept = []api.Setting{{Key: "per_process_memory_fraction", Value: o.Fraction}}
		conf += "," + o.conf(kept...)
	}
	t.Groups = append(t.Groups, []api.Alternative{{Line: variable + "=" + conf, Name: conf, Policy: cudaasync.Name, Settings: kept}})
	return t
}

// Tuning lists the same settings for PYTORCH_NPU_ALLOC_CONF.
func (o NPUOptions) Tuning() api.Tuning {
	t := o.tuning("PYTORCH_NPU_ALLOC_CONF")
	t.Keep = append(t.Keep, api.Setting{Key: "padding", Value: o.Padding})
	return t
}

func (o Options) tuning(variable string) api.Tuning {
	fraction := api.Setting{Key: "per_process_memory_fraction", Value: o.Fraction}
	alternative := func(settings ...api.Setting) api.Alternative {
		conf := o.conf(settings...)
		if o.Fraction < 1 {
			conf = o.conf(append(slices.Clone(settings), fraction)...)
		}
		collects := slices.ContainsFunc(settings, func(s api.Setting) bool { return s.Key == gcKey })
		return api.Alternative{Settings: settings, Line: variable + "=" + conf, Name: conf, NeedsLimit: collects}
	}
	vary := func(setting func(int) api.Setting, numbers ...int) (group []api.Alternative) {
		for _, n := range numbers {
			group = append(group, alternative(setting(n)))
		}
		return group
	}
	expandable := api.Setting{Key: "expandable_segments", Value: true}
	nonSplit := api.Setting{Key: "max_non_split_rounding_mb", Value: 256}
	return api.Tuning{
		Groups: [][]api.Alternative{
			{alternative()},
			{alternative(expandable)},
			vary(maxSplit, 512, 256, 1024, 128, 2048, 64, 32),
			vary(divisions, 4, 8, 2, 16),
			{alternative(collect(0.8)), alternative(collect(0.6))},
			{alternative(maxSplit(512), divisions(4)), alternative(maxSplit(128), divisions(4))},
			{alternative(maxSplit(256), nonSplit), alternative(maxSplit(64), nonSplit)},
			{alternative(maxSplit(512), collect(0.6)), alternative(maxSplit(128), collect(0.6))},
			{alternative(expandable, divisions(16)), alternative(expandable, divisions(4))},
		},
		Popular: []api.Alternative{alternative(maxSplit(128)), alternative(expandable)},
		// tie_break and pool_retry describe the job's release of PyTorch, which no line changes.
		Keep:       []api.Setting{fraction, {Key: "tie_break", Value: o.TieBreak}, {Key: "pool_retry", Value: o.PoolRetry}},
		LiftLimit:  []api.Setting{{Key: fraction.Key}},
		RaiseLimit: "raise the memory fraction",
	}
}

const gcKey = "garbage_collection_threshold"

func maxSplit(mb int) api.Setting       { return api.Setting{Key: "max_split_size_mb", Value: mb} }
func collect(share float64) api.Setting { return api.Setting{Key: gcKey, Value: share} }

func divisions(count int) api.Setting {
	all := torchconf.Divisions(slices.Repeat([]uint32{uint32(count)}, len(torchconf.Divisions{})))
	return api.Setting{Key: "roundup_power2_divisions", Value: all}
}

// conf spells settings as the value of PyTorch's variable.
func (o Options) conf(settings ...api.Setting) string {
	items := make([]string, len(settings))
	for i, s := range settings {
		if all, ok := s.Value.(torchconf.Divisions); ok {
			s.Value = all[0]
		}
		items[i] = o.Format([]options.Setting{{Key: s.Key, Value: fmt.Sprint(s.Value)}})[0].Value
	}
	return strings.Join(items, ",")
}
