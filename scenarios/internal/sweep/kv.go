package sweep

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/allocsim/allocsim/internal/options"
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
	named := map[string]string{}
	for _, m := range g.Models {
		if other, taken := named[m.Name]; taken {
			return fmt.Errorf("the models %s and %s would both be called %q: give the files names of their own", other, m.Path, m.Name)
		}
		named[m.Name] = m.Path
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

// ChoosePools gives a resolved grid of KV caches the range of sizes that suits its first run.
func (g *Grid) ChoosePools(ctx context.Context, limits trace.Limits) (err error) {
	config := g.kvSettings()[0]
	if config.Traffic, err = g.traffic(0, limits); err == nil {
		g.KV.First = config.Traffic
		g.KV.Pools, err = serving.PoolSizes(ctx, config)
	}
	return err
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
		batches[i].read = func(context.Context) (func(int) job, error) {
			traffic, err := g.traffic(i, opts.Limits)
			return func(n int) job {
				config := settings[n]
				config.Traffic = traffic
				return serve{config}
			}, err
		}
	}
	return batches
}

// serve is the job of one KV cache under one log of requests.
type serve struct{ serving.Config }

func (s serve) identity() (string, error) {
	id, err := s.RunID()
	return "kv " + id, err
}

func (s serve) run(ctx context.Context, advance func(float64)) (result.Record, error) {
	left := 1.0
	s.Progress = func(share float64) {
		left -= share
		advance(share)
	}
	defer func() { advance(max(left, 0)) }()
	row, err := serving.Run(ctx, s.Config)
	return result.Record{Run: row.AsRun()}, err
}
