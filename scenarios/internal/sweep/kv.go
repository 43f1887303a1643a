package sweep

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/internal/tracename"
	"github.com/allocsim/allocsim/serving"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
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

// caches is the kind of grid that serves requests from KV caches.
type caches struct{ *Grid }

func (c caches) resolve(warnings *[]string) error {
	g := c.KV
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
	hasWatermark := func(s serving.Settings) bool { return s.Watermark > 0 }
	if slices.ContainsFunc(g.Settings, hasWatermark) && !slices.ContainsFunc(orDefault(g.Policies), serving.Policy.Paged) {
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

func (c caches) runsOf(Source) float64 {
	return combinations(len(c.Hardware), len(c.KV.Models), len(c.KV.Settings), len(c.KV.Pools), len(c.KV.Policies))
}

func (c caches) files() []string {
	return study.Map(c.KV.Models, func(m *serving.Model) string { return m.Path })
}

// settings returns what each log is served with. Policies vary fastest, and then pools.
func (c caches) settings() []serving.Config {
	var configs []serving.Config
	for _, model := range orDefault(c.KV.Models) {
		for _, hardware := range orDefault(c.Hardware) {
			for _, settings := range orDefault(c.KV.Settings) {
				for _, pool := range orDefault(c.KV.Pools) {
					for _, policy := range orDefault(c.KV.Policies) {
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
	config := caches{g}.settings()[0]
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

func (c caches) reader(opts Options, _ bool) func(context.Context, int) func(int) job {
	settings := c.settings()
	return func(_ context.Context, index int) func(int) job {
		traffic, err := c.traffic(index, opts.Limits)
		return func(n int) job {
			config := settings[n]
			if config.Traffic = traffic; err != nil {
				config.Traffic = &serving.Traffic{Name: c.Sources[index].name()}
				return failed{config.ErrorRow(errors.New(hint.Text(err, opts.OptionName))).AsRun()}
			}
			return serveOrFail(config)
		}
	}
}

// serve is the job of one KV cache under one log of requests.
type serve struct {
	serving.Config
	id string
	// mistake is a setting that no pool would mend. It stops the sweep.
	mistake error
}

// serveOrFail gives an error row to a pool that does not suit the other settings, which some pool of
// a sweep may well not.
func serveOrFail(config serving.Config) job {
	id, err := config.RunID()
	if err != nil {
		unlimited := config
		unlimited.Pool = serving.Pool{Blocks: serving.Unlimited}
		if _, mistake := unlimited.RunID(); mistake == nil {
			return failed{config.ErrorRow(err).AsRun()}
		}
	}
	return serve{config, id, err}
}

func (s serve) identity() (string, error) { return "kv " + s.id, s.mistake }

func (s serve) run(ctx context.Context, advance func(float64)) (result.Record, error) {
	if s.mistake != nil {
		return result.Record{}, s.mistake
	}
	s.Progress = advance
	row, err := serving.Run(ctx, s.Config)
	if err != nil && ctx.Err() == nil {
		row, err = s.ErrorRow(err), nil
	}
	return result.Record{Run: row.AsRun()}, err
}
