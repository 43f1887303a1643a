package sweep

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/internal/tracename"
	"github.com/allocsim/allocsim/serving"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// KVGrid holds the axes of a Grid whose Sources are logs of requests. Of the Grid's other axes, only
// Hardware applies.
type KVGrid struct {
	Models []*serving.Model
	// Settings are every combination of some values for each setting.
	Settings []serving.Settings
	// Pools are left to ChoosePools if there are none.
	Pools    []serving.Pool
	Policies []serving.Policy
	// First, if set, is the traffic of the first source, which has been read already.
	First *serving.Traffic
}

func (g *KVGrid) resolve(warnings *[]string) error {
	g.Models = unique(g.Models, "model", func(m *serving.Model) string { return m.Path }, warnings)
	g.Pools = unique(g.Pools, "pool", serving.Pool.String, warnings)
	g.Policies = unique(g.Policies, "policy", serving.Policy.String, warnings)
	defaults := serving.DefaultSettings()
	g.Settings = unique(g.Settings, "the combination", func(s serving.Settings) string {
		return options.FormatSpec("settings", options.Changed(options.Describe(&defaults), options.Describe(&s)))
	}, warnings)
	for _, settings := range g.Settings {
		if err := settings.Validate(); err != nil {
			return err
		}
	}
	paged := func(p serving.Policy) bool {
		name, _, _ := strings.Cut(p.String(), ":")
		return name == "vllm" || name == ""
	}
	if !slices.ContainsFunc(orDefault(g.Policies), paged) && slices.ContainsFunc(g.Settings, func(s serving.Settings) bool { return s.Watermark > 0 }) {
		*warnings = append(*warnings, "Only the policy vllm has a watermark, so it has no effect here.")
	}
	// Models of one family all have a config.json of one type.
	for _, same := range study.GroupBy(g.Models, func(m *serving.Model) string { return m.Name }) {
		if len(same) > 1 {
			names := tracename.Apart(study.Map(same, func(m *serving.Model) string { return m.Path }))
			for _, m := range same {
				m.Name = cmp.Or(names[m.Path], m.Path)
			}
		}
	}
	return nil
}

// countKV is the number of runs of each source.
func (g *Grid) countKV() float64 {
	count := 1.0
	for _, values := range []int{len(g.Hardware), len(g.KV.Models), len(g.KV.Settings), len(g.KV.Pools), len(g.KV.Policies)} {
		count *= float64(max(values, 1))
	}
	return count
}

// kvSettings returns what each log is served with. Policies vary fastest, and then pools.
func (g *Grid) kvSettings() []serving.Config {
	var configs []serving.Config
	for _, model := range orDefault(g.KV.Models) {
		for _, hardware := range orDefault(g.Hardware) {
			for _, settings := range orDefault(g.KV.Settings) {
				for _, pool := range orDefault(g.KV.Pools) {
					for _, policy := range orDefault(g.KV.Policies) {
						configs = append(configs, serving.Config{Model: model, Hardware: hardware.Profile, Settings: settings, Pool: pool, Policy: policy})
					}
				}
			}
		}
	}
	return configs
}

// ChoosePools gives a resolved grid of KV caches the range of sizes that suits the first run of the
// first log that can be read.
func (g *Grid) ChoosePools(ctx context.Context, limits trace.Limits) error {
	config := g.kvSettings()[0]
	var unreadable error
	for i := range g.Sources {
		var err error
		if config.Traffic, err = g.traffic(i, limits); err != nil {
			unreadable = cmp.Or(unreadable, err)
			continue
		}
		if i == 0 {
			g.KV.First = config.Traffic
		}
		g.KV.Pools, err = serving.PoolSizes(ctx, config)
		return err
	}
	return unreadable
}

func (g *Grid) traffic(index int, limits trace.Limits) (traffic *serving.Traffic, err error) {
	switch source := g.Sources[index]; {
	case index == 0 && g.KV.First != nil:
		traffic = g.KV.First
	case source.Generator != "":
		traffic, err = serving.Generate(source.Generator)
	default:
		traffic, err = serving.Open(source.Path, limits)
	}
	if err != nil {
		return nil, err
	}
	named := *traffic
	named.Name = cmp.Or(g.Sources[index].Name, named.Name)
	return &named, nil
}

func (g *Grid) kvBatches(opts Options) []batch {
	settings, batches := g.kvSettings(), make([]batch, len(g.Sources))
	for i, source := range g.Sources {
		batches[i].jobs = len(settings)
		if info, err := os.Stat(source.Path); err == nil {
			batches[i].fileSize = units.Bytes(info.Size())
		}
		batches[i].read = func(ctx context.Context) (func(int) job, error) {
			traffic, err := g.traffic(i, opts.Limits)
			return func(n int) job {
				config := settings[n]
				if config.Traffic = traffic; err != nil {
					config.Traffic = &serving.Traffic{Name: source.name()}
					return failed{config.ErrorRow(errors.New(hint.Text(err, opts.OptionName))).AsRun()}
				}
				return serveOrFail(config)
			}, ctx.Err()
		}
	}
	return batches
}

// serve is the job of one KV cache under one log of requests.
type serve struct{ serving.Config }

// serveOrFail gives an error row to a pool that does not suit the other settings, which some pool of
// a sweep may well not. A setting that no pool would mend is a mistake, and stops the sweep.
func serveOrFail(config serving.Config) job {
	unlimited := config
	unlimited.Pool = serving.Pool{Blocks: serving.Unlimited}
	if _, err := config.RunID(); err != nil {
		if _, mistake := unlimited.RunID(); mistake == nil {
			return failed{config.ErrorRow(err).AsRun()}
		}
	}
	return serve{config}
}

func (s serve) identity() (string, error) {
	id, err := s.RunID()
	return "kv " + id, err
}

func (s serve) run(ctx context.Context, advance func(float64)) (result.Record, error) {
	if _, mistake := s.RunID(); mistake != nil {
		return result.Record{}, mistake
	}
	left := 1.0
	s.Progress = func(share float64) {
		left -= share
		advance(share)
	}
	defer func() { advance(max(left, 0)) }()
	row, err := serving.Run(ctx, s.Config)
	if err != nil && ctx.Err() == nil {
		row, err = s.ErrorRow(err), nil
	}
	return result.Record{Run: row.AsRun()}, err
}
